// Numbers and measures of text.

export const number = (value) => value.toLocaleString("en");

export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const listed = (words) => new Intl.ListFormat("en-GB").format(words);

export const utf8 = (text) => new TextEncoder().encode(text);

export const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).toUpperCase().padStart(2, "0")).join(" ");

/** Code points, which is what the API means by characters. */
export const characters = (text) => text.replace(/[\u{10000}-\u{10FFFF}]/gu, ".").length;

/** The first `length` UTF-16 units, without splitting a character. */
export const head = (text, length) => text.slice(0, text.codePointAt(length - 1) > 0xffff ? length - 1 : length);

export const clip = (text, length) => (text.length > length ? `${head(text, length)}…` : text);
