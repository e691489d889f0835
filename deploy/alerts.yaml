# Prometheus alert rules. List this file under `rule_files`, and name the scrape job `recovery`.
# What the store knows is the same on every host, so those rules fire once for each job and bot.
groups:
  - name: recovery
    rules:
      - alert: RecoveryDown
        expr: up{job=~"recovery.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The service does not answer.
          description: Read the server's log, and run `recovery check`.

      - alert: RecoveryBotNotStarted
        expr: recovery_bot_started == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The bot {{ $labels.bot }} has not started.
          description: The server's log says why.

      - alert: RecoveryBotUnwatched
        expr: recovery_bot_started == 1 unless on (bot) recovery_store_up
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No alert can fire for the bot {{ $labels.bot }}, since the scrape's key does not open it.
          description: Give all bots one analyst's key, or scrape /bots/NAME/metrics with this bot's own.

      - alert: RecoveryStoreDown
        expr: recovery_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The store does not answer, so nothing is logged.
          description: Run `recovery check` on that host.

      - alert: RecoveryAnswersDegraded
        expr: >-
          sum by (job, bot) (increase(recovery_degraded_total[10m]))
          > 0.01 * sum by (job, bot) (increase(recovery_decisions_total[10m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of decisions are answered without the store, and teach nothing.
          description: Look at the store's load, its disk and the network to it.

      - alert: RecoveryNightOverdue
        expr: max by (job, bot) (recovery_nightly_overdue) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Training is over an hour late.
          description: Run `recovery nightly` to see why.

      - alert: RecoveryNightRefused
        expr: max by (job, bot) (recovery_nightly_refused) > 0
        labels: { severity: warning }
        annotations:
          summary: The last night's checks refused a model, and the earlier one still serves.
          description: Run `recovery check`, which gives the reason and the remedy.

      - alert: RecoveryReloadRejected
        expr: recovery_reload_rejected == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A changed config or keys file was not loaded.
          description: The server's log says why. Read that before you restart it.

      - alert: RecoveryLabelsUnknown
        expr: max by (job, bot) (recovery_unknown_label_ratio) > 0.5
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Over half of the latest decisions have no label.
          description: The bot may have stopped reporting turns or ends. See Data health on the dashboard.

      - alert: RecoveryLabelsStopped
        expr: min by (job, bot) (recovery_label_age_seconds) > 3 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No decision has had a label for three days.
          description: Check that the bot still calls the service. Shorten the limit for a line that never rests.
