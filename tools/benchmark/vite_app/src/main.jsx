import { lazy, Suspense } from 'react';
import { createRoot } from 'react-dom/client';
import { HashRouter, Link, Route, Routes } from 'react-router-dom';

const Orders = lazy(() => import('./orders/index.jsx'));
const Settings = lazy(() => import('./settings/index.jsx'));

createRoot(document.getElementById('root')).render(
  <HashRouter>
    <h1>Version 1</h1>
    <Link to="/orders">Orders</Link> <Link to="/settings">Settings</Link>
    <Suspense>
      <Routes>
        <Route path="/" element={null} />
        <Route path="/orders" element={<Orders />} />
        <Route path="/settings" element={<Settings />} />
      </Routes>
    </Suspense>
  </HashRouter>,
);
