export { startControlPlane, type ControlPlane, type ControlPlaneOptions } from './start.js';
