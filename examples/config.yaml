# A dispatcher for the example agents. README.md, beside this file, says how to run them.
data_dir: ../data

channels:
  ops:
    type: console

models:
  providers:
    openai: # its key comes from OPENAI_API_KEY
      model: gpt-4o-mini

webhooks:
  alerts:
    type: json
    secret: ${ALERTS_SECRET}
    agent: triage
    quiet: 1s
