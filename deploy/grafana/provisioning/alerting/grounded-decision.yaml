# Written by `python -m deploy.generate` from deploy/generate/alerts.py.
apiVersion: 1
groups:
- orgId: 1
  name: grounded-decision
  folder: grounded-decision
  interval: 30s
  rules:
  - uid: grounded-decision-riskabovetarget
    title: GroundedDecisionRiskAboveTarget
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app, segment) (max_over_time(grounded_decision_risk_status{status="above_target"}[2m])) == 1
          unless (max by (namespace, app, segment) (max_over_time(grounded_decision_error_budget[2m]))
            unless max by (namespace, app, segment) (max_over_time(grounded_decision_phase{phase="alarm_hold"}[2m])) == 1)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: the error rate is above its target.'
      runbook_url: docs/runbook.md#riskabovetarget
  - uid: grounded-decision-debtunrepayable
    title: GroundedDecisionDebtUnrepayable
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app, segment) (max_over_time(grounded_decision_debt_unrepayable[2m])) == 1
          unless max by (namespace, app, segment) (max_over_time(grounded_decision_holds_over_capacity[2m])) == 1
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: no cut-off can repay the errors made beyond the target.'
      runbook_url: docs/runbook.md#debtunrepayable
  - uid: grounded-decision-holdsovercapacity
    title: GroundedDecisionHoldsOverCapacity
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app, segment) (max_over_time(grounded_decision_holds_over_capacity[2m])) == 1
          or (sum by (namespace, app) (increase(grounded_decision_checked_total{result="held"}[1d])) / sum by (namespace, app) (increase(grounded_decision_checked_total[1d])) > max by (namespace, app) (max_over_time(grounded_decision_max_hold_ratio[2m]))
            and sum by (namespace, app) (increase(grounded_decision_checked_total[1d])) >= 500)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: keeping the target takes more holds than --max-hold-rate allows.'
      runbook_url: docs/runbook.md#holdsovercapacity
  - uid: grounded-decision-holdingeverything
    title: GroundedDecisionHoldingEverything
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          min by (namespace, app) (max by (namespace, app, segment) (max_over_time(grounded_decision_holding[2m]))) == 1
          or (sum by (namespace, app) (increase(grounded_decision_decisions_total{verdict="hold"}[5m])) >= 100
            and sum by (namespace, app) (increase(grounded_decision_decisions_total{verdict="act"}[5m])) == 0)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: every case is held.'
      runbook_url: docs/runbook.md#holdingeverything
  - uid: grounded-decision-segmentheld
    title: GroundedDecisionSegmentHeld
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app, segment) (max_over_time(grounded_decision_phase{phase=~"operator_hold|alarm_hold"}[2m])) == 1
          unless on (namespace, app) min by (namespace, app) (max by (namespace, app, segment) (max_over_time(grounded_decision_holding[2m]))) == 1
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: every case of this segment is held.'
      runbook_url: docs/runbook.md#segmentheld
  - uid: grounded-decision-modelwithoutparams
    title: GroundedDecisionModelWithoutParams
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          sum by (namespace, app) (increase(grounded_decision_holds_total{reason="unknown_model"}[5m])) > 0
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: cases are held because their model has no params.'
      runbook_url: docs/runbook.md#modelwithoutparams
  - uid: grounded-decision-scoresshifted
    title: GroundedDecisionScoresShifted
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          (sum by (namespace, app, segment) (abs(sum by (namespace, app, segment, quartile) (increase(grounded_decision_scores_total[1h])) / on (namespace, app, segment) group_left () sum by (namespace, app, segment) (increase(grounded_decision_scores_total[1h])) - 0.25)) / 2 > 0.4
            and sum by (namespace, app, segment) (increase(grounded_decision_scores_total[1h])) >= 500)
          or (sum by (namespace, app, segment) (abs(sum by (namespace, app, segment, quartile) (increase(grounded_decision_scores_total[1d])) / on (namespace, app, segment) group_left () sum by (namespace, app, segment) (increase(grounded_decision_scores_total[1d])) - 0.25)) / 2 > 0.2
            and sum by (namespace, app, segment) (increase(grounded_decision_scores_total[1d])) >= 500)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: the scores are unlike those of the params'' history.'
      runbook_url: docs/runbook.md#scoresshifted
  - uid: grounded-decision-holdrateshifted
    title: GroundedDecisionHoldRateShifted
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          (abs(sum by (namespace, app, segment) (increase(grounded_decision_checked_total{result="held"}[1h])) / sum by (namespace, app, segment) (increase(grounded_decision_checked_total[1h])) - sum by (namespace, app, segment) (increase(grounded_decision_expected_holds_total[1h])) / sum by (namespace, app, segment) (increase(grounded_decision_checked_total[1h]))) > 0.4
            and sum by (namespace, app, segment) (increase(grounded_decision_checked_total[1h])) >= 500)
          or (abs(sum by (namespace, app, segment) (increase(grounded_decision_checked_total{result="held"}[1d])) / sum by (namespace, app, segment) (increase(grounded_decision_checked_total[1d])) - sum by (namespace, app, segment) (increase(grounded_decision_expected_holds_total[1d])) / sum by (namespace, app, segment) (increase(grounded_decision_checked_total[1d]))) > 0.27 - abs(sum by (namespace, app, segment) (increase(grounded_decision_expected_holds_total[1d])) / sum by (namespace, app, segment) (increase(grounded_decision_checked_total[1d])) - 0.5) / 2
            and sum by (namespace, app, segment) (increase(grounded_decision_checked_total[1d])) >= 500)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: the params hold another share of cases than they did of their history.'
      runbook_url: docs/runbook.md#holdrateshifted
  - uid: grounded-decision-relearningstuck
    title: GroundedDecisionRelearningStuck
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app, segment) (max_over_time(grounded_decision_relearn_stuck[2m])) == 1
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: re-learning cannot succeed until someone steps in.'
      runbook_url: docs/runbook.md#relearningstuck
  - uid: grounded-decision-relearningfailed
    title: GroundedDecisionRelearningFailed
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          sum by (namespace, app, segment) (increase(grounded_decision_relearn_attempts_total{result="failed"}[1h])) > 0
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: a re-learning attempt crashed.'
      runbook_url: docs/runbook.md#relearningfailed
  - uid: grounded-decision-awaitingapproval
    title: GroundedDecisionAwaitingApproval
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app, segment) (max_over_time(grounded_decision_candidate_waiting[2m])) == 1
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: re-learned params await approval.'
      runbook_url: docs/runbook.md#awaitingapproval
  - uid: grounded-decision-outcomessilent
    title: GroundedDecisionOutcomesSilent
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app) (max_over_time(grounded_decision_settling_overdue[2m])) == 1
          or max by (namespace, app) (max_over_time(grounded_decision_outcome_silence_seconds[2m])) > 2 * 86400
          or (max by (namespace, app) (grounded_decision_counted{total="cases"} offset 2d) > 0
            and max by (namespace, app) (max_over_time(grounded_decision_pending_cases[2m]))
            unless max by (namespace, app) (max_over_time(grounded_decision_outcome_silence_seconds[2m])))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: outcomes are not coming through, so the error rate is unknown.'
      runbook_url: docs/runbook.md#outcomessilent
  - uid: grounded-decision-outcomesmissing
    title: GroundedDecisionOutcomesMissing
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app, segment) (max_over_time(grounded_decision_outcomes_missing[2m])) == 1
          or max by (namespace, app, segment) (max_over_time(grounded_decision_label_coverage_ratio[2m])) == 0
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: too many cases settle without an outcome.'
      runbook_url: docs/runbook.md#outcomesmissing
  - uid: grounded-decision-outcomeslate
    title: GroundedDecisionOutcomesLate
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          (sum by (namespace, app, result) (increase(grounded_decision_outcomes_total{result=~"late|unmatched"}[1h])) >= 10)
          > on (namespace, app) group_left ()
          0.01 * sum by (namespace, app) (increase(grounded_decision_outcomes_total[1h]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: over 1% of outcomes are {{ .Labels.result }} and do not count.'
      runbook_url: docs/runbook.md#outcomeslate
  - uid: grounded-decision-deadletters
    title: GroundedDecisionDeadLetters
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          sum by (namespace, app, topic) (increase(grounded_decision_dead_letters_total[15m])) > 0
          or sum by (namespace, app, topic) (grounded_decision_dead_letters_total unless last_over_time(grounded_decision_dead_letters_total[1d] offset 15m)) > 0
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: bad records arrived on {{ .Labels.topic }}.'
      runbook_url: docs/runbook.md#deadletters
  - uid: grounded-decision-lagging
    title: GroundedDecisionLagging
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          sum by (namespace, app, role) (grounded_decision_consumer_lag) > 1000
          or max by (namespace, app, role) (grounded_decision_role_stalled) == 1
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: the {{ .Labels.role }} role is not keeping up.'
      runbook_url: docs/runbook.md#lagging
  - uid: grounded-decision-decisionsslow
    title: GroundedDecisionDecisionsSlow
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          histogram_quantile(0.99, sum by (namespace, app, le) (rate(grounded_decision_decision_latency_seconds_bucket[5m]))) > 5
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: over 1% of decisions take more than 5 s.'
      runbook_url: docs/runbook.md#decisionsslow
  - uid: grounded-decision-paramsdiffer
    title: GroundedDecisionParamsDiffer
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app) (count by (namespace, app, model) (group by (namespace, app, model, fingerprint) (grounded_decision_params_info))) > 1
          or min by (namespace, app) (grounded_decision_control_offset)
            < max by (namespace, app) (grounded_decision_control_offset offset 2m)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 3m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: workers disagree on the params or the holds in force.'
      runbook_url: docs/runbook.md#paramsdiffer
  - uid: grounded-decision-controlrefused
    title: GroundedDecisionControlRefused
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          max by (namespace, app) (max_over_time(grounded_decision_control_refused_offset[2m]))
          > min by (namespace, app) (min_over_time(grounded_decision_control_refused_offset[1h]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: a record in the control log was refused.'
      runbook_url: docs/runbook.md#controlrefused
  - uid: grounded-decision-monitorabsent
    title: GroundedDecisionMonitorAbsent
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          group by (namespace, app) (last_over_time(grounded_decision_role_ready[1d]))
          unless group by (namespace, app) (grounded_decision_pending_cases)
          or absent_over_time(grounded_decision_role_ready[1d])
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: no monitor is watching the error rate.'
      runbook_url: docs/runbook.md#monitorabsent
  - uid: grounded-decision-decidersabsent
    title: GroundedDecisionDecidersAbsent
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          group by (namespace, app) (last_over_time(grounded_decision_role_ready[1d]))
          unless group by (namespace, app) (grounded_decision_role_ready{role="decide"} == 1)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: no decider is ready, so cases get no decision.'
      runbook_url: docs/runbook.md#decidersabsent
  - uid: grounded-decision-joinabsent
    title: GroundedDecisionJoinAbsent
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          group by (namespace, app) (last_over_time(grounded_decision_role_ready[1d]))
          unless group by (namespace, app) (grounded_decision_role_ready{role="join"} == 1)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: no join is ready, so no outcome can raise the alarm.'
      runbook_url: docs/runbook.md#joinabsent
  - uid: grounded-decision-rolerestarting
    title: GroundedDecisionRoleRestarting
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          group without () (
          sum by (namespace, app, instance, role) (increase(grounded_decision_role_restarts_total[15m])) >= 3
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}{{ with .Labels.segment }}, segment {{ . }}{{ end }}: the {{ .Labels.role }} role keeps restarting on {{ .Labels.instance }}.'
      runbook_url: docs/runbook.md#rolerestarting
