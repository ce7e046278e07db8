# The workers' file for a fleet. Running workers pick up a change.
fleet:
  # Hosts and sessions cannot override these.
  locked: [audit, rules, shell, review]
  # Reviews in flight across all workers. Keep it within your provider's limit.
  concurrency: 32
  maxQueuedPerHost: 16

review:
  # Its key is DEEPSEEK_API_KEY in the LLM workers' environment.
  provider: deepseek-official
  model: deepseek-flash
  # Reviews in flight in each LLM worker.
  concurrency: 16
  maxQueued: 256
  language: en

audit:
  # Lets `dcar replay` try a config change on past calls. Arguments can hold file contents.
  includeArguments: true
