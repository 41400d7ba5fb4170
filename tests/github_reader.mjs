// GitHub's own workflow parser and expression evaluator. Answers one JSON request a line.
import { createInterface } from "node:readline";
import { data, Evaluator, Lexer, Parser } from "@actions/expressions";
import { convertWorkflowTemplate, NoOperationTraceWriter, parseWorkflow } from "@actions/workflow-parser";

async function parse({ text }) {
  const { context, value } = parseWorkflow({ name: "workflow.yml", content: text }, new NoOperationTraceWriter());
  const template = value && (await convertWorkflowTemplate(context, value));
  const errors = context.errors.getErrors().map((error) => error.message);
  if (errors.length) throw new Error(errors.join("\n"));
  // The model leaves a step's inputs out, so they come from the parsed file.
  const child = (token, name) => [...token].find((pair) => pair.key.toString() === name)?.value;
  for (const job of template.jobs) {
    const steps = [...child(child(child(value, "jobs"), job.id.toString()), "steps")];
    job.steps.forEach((step, index) => (step.with = child(steps[index], "with")));
  }
  return template;
}

function evaluate({ expression, context, succeeded }) {
  const statuses = { success: succeeded, failure: !succeeded, cancelled: false, always: true };
  const functions = Object.entries(statuses).map(([name, value]) => ({
    name,
    minArgs: 0,
    maxArgs: 0,
    call: () => new data.BooleanData(value),
  }));
  const tree = new Parser(new Lexer(expression).lex().tokens, Object.keys(context), functions).parse();
  const values = JSON.parse(JSON.stringify(context), data.reviver);
  const result = new Evaluator(tree, values, new Map(functions.map((f) => [f.name, f]))).evaluate();
  return JSON.parse(JSON.stringify(result, data.replacer));
}

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    try {
      console.log(JSON.stringify({ value: await (request.text ? parse : evaluate)(request) }));
    } catch (error) {
      console.log(JSON.stringify({ error: error.message }));
    }
  }
})();
