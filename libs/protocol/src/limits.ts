/** An input, result, output, checkpoint or signal, as JSON text. */
export const MAX_PAYLOAD_BYTES = 8 * 2 ** 20;
export const MAX_PAYLOAD_DEPTH = 200;
/** Objects, lists, strings, numbers and so on, at any depth. Parsing takes time by their count, more than by size. */
export const MAX_PAYLOAD_VALUES = 1_000_000;
/** In one HTTP body or gRPC message: a payload, and whatever wraps it. */
export const MAX_REQUEST_VALUES = 1_100_000;
/** One HTTP body or gRPC message. It leaves room for a payload that an encoder has padded with escapes or spaces. */
export const MAX_REQUEST_BYTES = 16 * 2 ** 20;
/** Ids, names, types and versions, in characters. */
export const MAX_NAME_LENGTH = 256;
/** Reasons and manual checks, in characters. Error messages are cut to this length. */
export const MAX_TEXT_LENGTH = 4096;
export const MAX_WAIT_MS = 60_000;
export const MAX_CLAIMS_PER_CALL = 1000;
/** The body of a request or an answer that goes through the gateway. */
export const MAX_GATEWAY_BODY_BYTES = 4 * 2 ** 20;
