name: Tenuto
description: Run an agent on a task, in a sandbox and under caps, and leave its work on a branch.

inputs:
  task:
    description: What the agent should do. It is passed as data, so it may hold an issue's text.
    required: true
  model:
    description: PROVIDER:NAME. By default, the first provider whose key is in the step's env.
  max-cost:
    description: The most to spend, in US dollars.
    default: "5"
  max-duration:
    description: The time until the answer, such as 30m or 2h.
    default: 30m
  max-iterations:
    description: The most replies from the model, in each attempt.
    default: "100"
  setup:
    description: A command that prepares the worktree, such as `npm ci`.
  check:
    description: A command that must pass, in the sandbox, before an answer is accepted.
  protect:
    description: Paths or globs that the agent may not change, one a line.
  allow-hosts:
    description: Hosts that the agent's commands may reach, one a line.
  review:
    description: With `true`, a second agent reviews the work.
    default: "false"
  attempts:
    description: How many times to try from the start. More than 1 needs a check or a review.
    default: "1"
  workspace:
    description: The checkout to work on.
    default: .

outputs:
  stop-reason:
    description: Why the run ended, such as `completed` or `cost_capped`.
    value: ${{ steps.run.outputs.stop-reason }}
  verified:
    description: "`true` if a check or a review passed on the final files."
    value: ${{ steps.run.outputs.verified }}
  cost:
    description: US dollars spent. Empty if the model has no known price.
    value: ${{ steps.run.outputs.cost }}
  branch:
    description: The local branch that holds the work. Empty if the run never began.
    value: ${{ steps.run.outputs.branch }}
  summary-file:
    description: The path of the Markdown summary, for a pull request's body.
    value: ${{ steps.run.outputs.summary-file }}

runs:
  using: composite
  steps:
    - name: Install Tenuto and its sandbox
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action-install"'
    - name: Run the task
      id: run
      shell: bash
      run: '"$RUNNER_TEMP/tenuto/bin/python" -I "$GITHUB_ACTION_PATH/scripts/action_run.py"'
      # Inputs travel as variables, so that none ever becomes part of a shell line.
      env:
        INPUT_TASK: ${{ inputs.task }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_MAX_DURATION: ${{ inputs.max-duration }}
        INPUT_MAX_ITERATIONS: ${{ inputs.max-iterations }}
        INPUT_SETUP: ${{ inputs.setup }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_PROTECT: ${{ inputs.protect }}
        INPUT_ALLOW_HOSTS: ${{ inputs.allow-hosts }}
        INPUT_REVIEW: ${{ inputs.review }}
        INPUT_ATTEMPTS: ${{ inputs.attempts }}
        INPUT_WORKSPACE: ${{ inputs.workspace }}
