// The mistakes in a platform's values that the driver refuses.
import { FAILSAFE_SCHEMA, load, Type, type YAMLException } from 'js-yaml';

/** What the driver's parser reads as a number when it has no quotes. */
const NUMBER = /^[-+]?(0x[\da-f_]+|0o[0-7_]+|0b[01_]+|(\.\d+|\d[\d_]*(\.[\d_]*)?)(e[-+]?\d+)?|\.inf|\.nan)$/i;

/** Reads such a scalar as a String object, which keeps its text and differs from one that had quotes. */
const MARK_NUMBERS = FAILSAFE_SCHEMA.extend({ implicit: [new Type('!number', { kind: 'scalar', resolve: (text) => NUMBER.test(text), construct: Object })] });

export function checkValues(text: string): string | false {
  try {
    const values = load(text) ?? {};
    if (typeof values !== 'object' || Array.isArray(values)) {
      return 'Write the values as "key: value" lines.';
    }
  } catch (error) {
    const { mark, reason } = error as YAMLException;
    return mark ? `Line ${ mark.line + 1 }: ${ reason }.` : `Not valid YAML: ${ reason }.`;
  }
  const changed = numbersIn(text).find((number) => !arrivesAsWritten(number));
  return changed !== undefined && `${ changed } would not arrive as it is written. Write "${ changed }" to keep it as text, or write the plain number.`;
}

function numbersIn(text: string): string[] {
  const [numbers, seen] = [[] as string[], new Set<unknown>()];
  const visit = (value: unknown) => {
    if (value instanceof String) {
      numbers.push(String(value));
    } else if (value && typeof value === 'object' && !seen.has(value)) {
      seen.add(value);
      Object.values(value).forEach(visit);
    }
  };
  try {
    visit(load(text, { schema: MARK_NUMBERS, json: true }));
  } catch {
    // The text has a tag such as !!int, which this schema lacks. The driver checks it.
  }
  return numbers;
}

function arrivesAsWritten(number: string): boolean {
  if (/^(0|-?[1-9]\d*)$/.test(number)) {
    return BigInt.asIntN(64, BigInt(number)) === BigInt(number);
  }
  // Go prints 0.00001 as 1e-05, and the driver reads what Go prints.
  return String(Number(number)) === number || /^-?[1-9](\.\d*[1-9])?e-0[5-9]$/.test(number);
}
