// `handback/providers`. Nothing here is loaded by the control plane.
export { emailMessage, type EmailInput, type EmailOptions } from './email.js';
export { githubComment, githubIssue, githubPullRequest, type GitHubOptions } from './github.js';
export { httpRequest, type HttpOptions } from './http.js';
export { slackMessage, type SlackInput, type SlackOptions } from './slack.js';
export { stripeCreate, type StripeOptions } from './stripe.js';
