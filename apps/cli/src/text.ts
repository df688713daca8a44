/** What a terminal would obey and not show: controls, line breaks, and marks that reorder text. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Text as one inert line. */
export const clean = (text: string): string => text.replace(UNPRINTABLE, escaped);
