# For `promtool test rules`. The bot `sound` is healthy throughout, and all goes wrong for `sick`.
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="recovery", instance="east"}', values: 1x90 }
      - { series: 'up{job="recovery", instance="west"}', values: 0x90 }
      - { series: 'recovery_bot_started{job="recovery", bot="private"}', values: 1x90 }
      - { series: 'recovery_bot_started{job="recovery", bot="sound"}', values: 1x90 }
      - { series: 'recovery_bot_started{job="recovery", bot="sick"}', values: 0x90 }
      - { series: 'recovery_store_up{job="recovery", bot="sound"}', values: 1x20 0 1x68 }
      - { series: 'recovery_store_up{job="recovery", bot="sick"}', values: 0x90 }
      - { series: 'recovery_decisions_total{job="recovery", bot="sound"}', values: 0+100x90 }
      - { series: 'recovery_decisions_total{job="recovery", bot="sick"}', values: 0+100x90 }
      - { series: 'recovery_degraded_total{job="recovery", bot="sound"}', values: 0x80 3x9 }
      - { series: 'recovery_degraded_total{job="recovery", bot="sick"}', values: 0+5x90 }
      - { series: 'recovery_nightly_overdue{job="recovery", bot="sound"}', values: 0x90 }
      - { series: 'recovery_nightly_overdue{job="recovery", bot="sick"}', values: 1x90 }
      - { series: 'recovery_nightly_refused{job="recovery", bot="sound"}', values: 0x90 }
      - { series: 'recovery_nightly_refused{job="recovery", bot="sick"}', values: 1x90 }
      - { series: 'recovery_reload_rejected{job="recovery", bot="sound"}', values: 0x86 1x3 }
      - { series: 'recovery_reload_rejected{job="recovery", bot="sick"}', values: 1x90 }
      - { series: 'recovery_unknown_label_ratio{job="recovery", bot="sound"}', values: 0.1x90 }
      - { series: 'recovery_unknown_label_ratio{job="recovery", bot="sick"}', values: 0.9x90 }
      - { series: 'recovery_label_age_seconds{job="recovery", bot="sound"}', values: 200000x90 }
      - { series: 'recovery_label_age_seconds{job="recovery", bot="sick"}', values: 300000x90 }
    promql_expr_test:
      - expr: count by (alertname, bot) (ALERTS{alertstate="firing"})
        eval_time: 89m
        exp_samples:
          - { labels: '{alertname="RecoveryBotNotStarted", bot="sick"}', value: 1 }
          - { labels: '{alertname="RecoveryBotUnwatched", bot="private"}', value: 1 }
          - { labels: '{alertname="RecoveryDown"}', value: 1 }
          - { labels: '{alertname="RecoveryStoreDown", bot="sick"}', value: 1 }
          - { labels: '{alertname="RecoveryAnswersDegraded", bot="sick"}', value: 1 }
          - { labels: '{alertname="RecoveryNightOverdue", bot="sick"}', value: 1 }
          - { labels: '{alertname="RecoveryNightRefused", bot="sick"}', value: 1 }
          - { labels: '{alertname="RecoveryReloadRejected", bot="sick"}', value: 1 }
          - { labels: '{alertname="RecoveryLabelsUnknown", bot="sick"}', value: 1 }
          - { labels: '{alertname="RecoveryLabelsStopped", bot="sick"}', value: 1 }
