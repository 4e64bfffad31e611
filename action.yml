name: vitbench check
description: Fail a pull request that makes a vision model larger or slower.

inputs:
  suite:
    description: The suite's YAML file.
    required: true
  against:
    description: The commit to compare with. In a pull request, HEAD^1 is the tip of its base.
    default: HEAD^1
  exact:
    description: With true, compare counts and memory, and time nothing.
    default: "false"
  fail-on-inconclusive:
    description: With true, fail if a timing could not tell.
    default: "false"
  extras:
    description: Extras of vitbench that the suite needs, such as timm,hf.
    default: ""

outputs:
  markdown:
    description: The file with the summary, which is also on the job's page.
    value: ${{ steps.check.outputs.markdown }}
  junit:
    description: The JUnit XML file.
    value: ${{ steps.check.outputs.junit }}

runs:
  using: composite
  # Inputs reach the shell as variables, so that none is ever read as a command.
  steps:
    - name: Install vitbench
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        # On Linux, PyPI's torch brings gigabytes of CUDA. A torch that is already there is kept.
        if [ "$RUNNER_OS" = Linux ] && ! command -v nvidia-smi > /dev/null && ! python -m pip show --quiet torch 2> /dev/null; then
          python -m pip install --quiet --index-url https://download.pytorch.org/whl/cpu torch ${EXTRAS:+torchvision}
        fi
        python -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
    - name: Check
      id: check
      shell: bash
      env:
        SUITE: ${{ inputs.suite }}
        AGAINST: ${{ inputs.against }}
        EXACT: ${{ inputs.exact }}
        FAIL_ON_INCONCLUSIVE: ${{ inputs.fail-on-inconclusive }}
      run: |
        # In a `container:` job the checkout is another user's, and git would refuse it.
        count=${GIT_CONFIG_COUNT:-0}
        export "GIT_CONFIG_KEY_$count=safe.directory" "GIT_CONFIG_VALUE_$count=*" GIT_CONFIG_COUNT=$((count + 1))
        out=$(mktemp -d "$RUNNER_TEMP/vitbench.XXXXXX")
        printf 'markdown=%s\njunit=%s\n' "$out/check.md" "$out/check.xml" >> "$GITHUB_OUTPUT"
        flags=("--against=$AGAINST" "--markdown=$out/check.md" "--junit=$out/check.xml")
        for switch in "exact=$EXACT" "fail-on-inconclusive=$FAIL_ON_INCONCLUSIVE"; do
          case "${switch#*=}" in
            true) flags+=("--${switch%%=*}") ;;
            false) ;;
            *) echo "The input ${switch%%=*} must be true or false." >&2; exit 2 ;;
          esac
        done
        python -P -m vitbench check "${flags[@]}" -- "$SUITE"
