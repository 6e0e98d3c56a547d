// The workload for promptfoo, with the cheapest scorer that checks both location and keywords.
const job = require("./items.json");

module.exports = {
  providers: ["openai:chat:mock"],
  prompts: Object.values(job.lenses).map((lens) => `{{text}}\n${lens}`),
  tests: job.items.map(({ text, anchor }) => ({
    vars: { text },
    assert: [
      {
        type: "javascript",
        value: `JSON.parse(output).findings.some((finding) => finding.quote === ${JSON.stringify(anchor)}
          && ${JSON.stringify(job.keywords)}.some((keyword) => finding.explanation.includes(keyword)))`.replace(/\s+/g, " "),
      },
    ],
  })),
};
