import { useEffect } from 'react';
import { Link } from 'react-router-dom';

export default function Orders() {
  // This request marks the end of a visit in the server's log.
  useEffect(() => void fetch(`/visited${location.search}`), []);
  return <p>No orders yet. <Link to="/">Back</Link></p>;
}
