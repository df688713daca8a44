export { connectMcp, type McpOptions, type McpToolPolicy } from './connect.js';
export type { McpResult, McpServer } from './server.js';
