import { chromium } from 'playwright-core';
import { findProgram } from './programs.js';

/** The Chromium on the PATH, for a suite under `describeWith('chromium', …)`. The caller closes it. */
export const launchChromium = () =>
  chromium.launch({ executablePath: findProgram('chromium'), args: ['--disable-gpu'] });
