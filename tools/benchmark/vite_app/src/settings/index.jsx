import { useState } from 'react';

export default function Settings() {
  const [name, setName] = useState('');
  return <label>Your name <input value={name} onChange={(e) => setName(e.target.value)} /></label>;
}
