import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import ts from "typescript";
import { ROOT } from "./allot.js";

export const SRC = join(ROOT, "src");

/** Every source file, parsed, by its path under src/. */
export const SOURCES = new Map(
  readdirSync(SRC, { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .map((file) => [
      file,
      ts.createSourceFile(file, readFileSync(join(SRC, file), "utf8"), ts.ScriptTarget.Latest, true),
    ]),
);

export function nodesOf(node, found = []) {
  found.push(node);
  ts.forEachChild(node, (child) => void nodesOf(child, found));
  return found;
}

/** What a file takes from others: by import, re-export, `import()` or an imported type. */
export function importsOf(file) {
  return nodesOf(SOURCES.get(file)).flatMap((node) => {
    const lazy = ts.isCallExpression(node) && node.expression.kind === ts.SyntaxKind.ImportKeyword;
    const path = (
      node.moduleSpecifier ?? (lazy ? node.arguments[0] : ts.isImportTypeNode(node) && node.argument.literal)
    )?.text;
    if (!path?.startsWith(".")) return [];
    const typeOnly = ts.isImportTypeNode(node) || Boolean(node.isTypeOnly || node.importClause?.isTypeOnly);
    return [{ to: join(dirname(file), path).replace(/\.js$/, ".ts"), typeOnly }];
  });
}
