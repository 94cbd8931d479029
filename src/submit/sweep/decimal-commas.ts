// A spreadsheet that puts semicolons between values writes 0.01 as 0,01 and 2500 as 2.500, and quotes only what is text.

import { badInput } from "../../errors.js";
import { quoted } from "../../units/words.js";
import type { Entry } from "./sweep.js";

const NUMBER = /^[+-]?(\d+(,\d+)?(e[+-]?\d+)?|[1-9]\d{0,2}(\.\d{3})+(,\d+)?)$/i;
/** Such as 1,500, which elsewhere is a thousand and a half. */
const COMMA_OF_THOUSANDS = /^[+-]?[1-9]\d{0,2},\d{3}$/;

/** Changes these columns' numbers to what programs read, or refuses them. Gives its notes. */
export function readDecimalCommas(
  entries: Entry[],
  columns: readonly string[],
  name: string,
  text: string,
): string[] {
  const cells = text.replace(/"[^"]*"/g, '""').split(/[;\n]/);
  const marked = new Set(
    cells.map((cell) => cell.trim()).filter((cell) => /[.,]/.test(cell) && NUMBER.test(cell)),
  );
  // In any column, since the whole file was saved one way.
  const decimal = [...marked].find((number) => number.includes(","));
  if (decimal === undefined) return [];

  return columns.flatMap((column) => {
    const valueIn = ({ cells }: Entry): string => cells?.[column] ?? "";
    const own = entries.filter((entry) => marked.has(valueIn(entry)));
    // A word such as Total changes nothing, but 0,1,2 shows that 0,1 is a list.
    const isNumeric = entries.every((entry) => !/\d/.test(valueIn(entry)) || NUMBER.test(valueIn(entry)));
    const pointed = own.find((entry) => valueIn(entry).includes("."));
    // Only a number such as 1.234,5 shows what this column's points are.
    if (pointed && !(isNumeric && own.some((entry) => /\..*,/.test(valueIn(entry))))) {
      const typed = valueIn(pointed);
      throw badInput(
        `${name}, line ${pointed.line}: ${column} is ${typed}, whose point may mark thousands, since the file has decimal commas such as ${decimal}`,
        `write ${typed.replaceAll(".", "")}, or "${typed}" to pass it as it is`,
      );
    }
    const first = pointed ?? own[0];
    if (!first || !isNumeric) return [];
    const typed = valueIn(first);
    if (own.every((entry) => COMMA_OF_THOUSANDS.test(valueIn(entry)))) {
      throw badInput(
        `${name}, line ${first.line}: ${typed} may be a decimal, a thousand or a list`,
        `write ${typed.replace(",", "")}, or "${typed.replace(",", ".")}" with its quotes, or "${typed}" to pass it as it is`,
      );
    }
    for (const { cells } of own)
      if (cells) cells[column] = String(cells[column]).replaceAll(".", "").replace(",", ".");
    return [
      `in ${name}, ${column} has decimal commas, so ${typed} is passed as ${valueIn(first)}; in quotes it would stay as it is`,
    ];
  });
}

/** For a column that was not converted, and yet looks like numbers that few programs read: "0,1", or 2 500. */
export function unconvertedNumbers(entries: readonly Entry[], column: string, name: string): string[] {
  const values = entries.map(({ cells }) => cells?.[column] ?? "");
  const at = values.findIndex((value) => /^[+-]?\d+([,\s'’]\d{3})*([,\s'’]\d{3}|,\d+)(\.\d+)?$/.test(value));
  if (at < 0 || values.some((value) => /\d,\d{1,2},\d/.test(value))) return [];
  return [
    `${name}, line ${entries[at]?.line}: ${column} is ${quoted(values[at] ?? "")}, which is passed as it is, and not as a number`,
  ];
}
