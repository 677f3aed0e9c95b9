const fs = require("fs")

// A name comes with any trace of ptb's adapter that the test's child processes would inherit.
// Every job sets NODE_OPTIONS to --no-deprecation.
exports.saw = (name) => {
  const trace = (process.env.PTB_ADAPTER ?? "") + (process.env.NODE_OPTIONS ?? "").replace("--no-deprecation", "")
  fs.appendFileSync(process.env.SEEN, `${name}${trace}\n`)
}

exports.note = (text) => fs.appendFileSync(`${process.env.SEEN}.notes`, `${text}\n`)

exports.first = (name) => fs.mkdirSync(`${process.env.MARKS}/${name}`, { recursive: true }) !== undefined

exports.gate = async (name) => {
  exports.first(`at-${name}`)
  while (!fs.existsSync(`${process.env.MARKS}/open-${name}`)) await new Promise((done) => setTimeout(done, 20))
}
