name: rankle gate
description: Runs one shard of a rankle suite, and uploads its SARIF and HTML reports.
inputs:
  wheel:
    description: The path or URL of rankle's wheel.
    required: true
  suite:
    description: The suite file.
    default: gate.toml
  shard:
    description: Which share of the checks to run, as I/N.
    default: 1/1
  upload-sarif:
    description: Whether to send findings to code scanning, which needs the permission security-events write.
    default: "true"
runs:
  using: composite
  steps:
    - shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
      run: python3 -m pip install -- "$WHEEL"
    - id: gate
      shell: bash
      env:
        SUITE: ${{ inputs.suite }}
        SHARD: ${{ inputs.shard }}
      run: |
        echo "name=rankle-${SHARD//[^0-9]/-}" >> "$GITHUB_OUTPUT"
        rankle gate "$SUITE" --shard "$SHARD" --out rankle-out
    - id: reports
      if: ${{ !cancelled() && steps.gate.outcome != 'skipped' }}
      shell: bash
      run: |
        rankle report rankle-out -o rankle-out/report.html
        rankle report rankle-out -o rankle-out/report.sarif
        rankle report rankle-out --format markdown >> "$GITHUB_STEP_SUMMARY"
    - if: ${{ !cancelled() && steps.reports.outcome == 'success' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.gate.outputs.name }}
        path: rankle-out
    - if: ${{ !cancelled() && steps.reports.outcome == 'success' && inputs.upload-sarif == 'true' }}
      uses: github/codeql-action/upload-sarif@v3
      with:
        sarif_file: rankle-out/report.sarif
        category: ${{ steps.gate.outputs.name }}
