mkdir -p "$REPORT"
if [ -d dist/logs ]; then cp -R dist/logs "$REPORT"; fi
if [[ "$FAILED" == [Tt]rue ]] && ! grep -qs '^## shipway: failed' "$REPORT/summary.md"; then
  # Any report is from before the failure, or lacks the results of the job that failed.
  printf '## shipway: failed\n\nA step of this job or of an earlier one failed, and its log says why.\n' > "$REPORT/summary.md"
elif [ -f dist/report.html ]; then
  cp dist/report.html "$REPORT"
fi
