# Example Prometheus rules. They expect metrics_listen to be set, and a scrape job named doorstep:
#
#   scrape_configs:
#     - job_name: doorstep
#       static_configs: [{ targets: ["192.0.2.20:9120"] }]
#
# With an address as the target, a change of the Pi's address raises DoorstepDown. With a name that follows the Pi, it
# raises DoorstepAddressChanged.
groups:
  - name: doorstep
    rules:
      - alert: DoorstepDown
        expr: up{job="doorstep"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: doorstep on {{ $labels.instance }} does not answer
          description: The Pi or the proxy is down, or Prometheus's address is not on the allow-list.

      - alert: DoorstepNotListening
        expr: doorstep_listeners_waiting > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A listen address of {{ $labels.app }} is not being served
          description: The address is missing or taken. Run `doorstep doctor` on {{ $labels.instance }}.

      - alert: DoorstepAddressChanged
        expr: max by (instance) (doorstep_cluster_address_missing) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} no longer has the address that the cluster calls"
          description: Visitors get Traefik's 502 or 504. `doorstep doctor` names the address, and says what to apply.

      - alert: DoorstepAppUnreachable
        expr: >-
          sum by (instance, app) (rate(doorstep_upstream_errors_total{reason=~"refused|connect_timeout|dns"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }} does not accept the proxy's connections"
          description: Visitors get 502. Run `doorstep doctor` on {{ $labels.instance }}.

      - alert: DoorstepAppTlsFailing
        expr: rate(doorstep_upstream_errors_total{reason=~"tls_certificate|not_tls|tls_handshake"}[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The TLS handshake with {{ $labels.app }} fails ({{ $labels.reason }})
          description: Visitors get 502. The app may have a new key. Run `doorstep doctor` on {{ $labels.instance }}.

      - alert: DoorstepManyServerErrors
        expr: >-
          sum by (instance, app) (rate(doorstep_requests_total{class="5xx"}[5m]))
          / sum by (instance, app) (rate(doorstep_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.app }} get a 5xx"
          description: If `doorstep status` shows no app errors, the answers are the app's own.

      - alert: DoorstepSlowAnswers
        expr: >-
          histogram_quantile(0.9, sum by (instance, app, le) (rate(doorstep_request_duration_seconds_bucket[10m]))) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One request in ten to {{ $labels.app }} waits more than 5 s for its answer
          description: Uploads and long polls count too, so leave out the apps that use them.

      - alert: DoorstepRefusingPeers
        expr: rate(doorstep_connections_refused_total{reason="not_allowed"}[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A peer that is not on the allow-list keeps calling {{ or $labels.app $labels.listener }}
          description: It may be a new node. `doorstep doctor` on {{ $labels.instance }} names it.

      - alert: DoorstepHandshakesFailing
        expr: rate(doorstep_connections_refused_total{reason=~"tls|client_certificate|proxy_header"}[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Allowed peers of {{ or $labels.app $labels.listener }} fail at {{ $labels.reason }}
          description: Traefik and doorstep disagree on TLS or the PROXY protocol. doorstep's log says how.

      - alert: DoorstepNearConnectionLimit
        expr: >-
          sum by (instance) (doorstep_connections_open) > 0.8 * max by (instance) (doorstep_max_connections)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: doorstep on {{ $labels.instance }} uses over 80% of max_connections
          description: At the limit it closes idle connections, and then refuses new ones.

      - alert: DoorstepShedding
        # Closing an idle or pooled connection loses nothing, so those kinds are left out.
        expr: increase(doorstep_shed_total{kind=~"unfinished_head|blocked|waiting"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: doorstep cuts requests to {{ $labels.app }} to make room ({{ $labels.kind }})
          description: The app or its visitors have stalled, or a limit is too low. `doorstep status` shows the shares.

      - alert: DoorstepOverloaded
        expr: rate(doorstep_requests_refused_total{reason="overloaded"}[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }} has used up its share of doorstep's memory or descriptors"
          description: Visitors get 503. See whether the app hangs, or raise max_memory or the limit on open files.

      - alert: DoorstepCertificateExpiring
        expr: doorstep_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The certificate of {{ $labels.app }} has less than 14 days left
          description: Replace the files. doorstep takes them up without a reload.

      - alert: DoorstepClientCertificateExpiring
        expr: doorstep_client_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The certificate that Traefik shows to {{ $labels.app }} has less than 14 days left
          description: Apply the renewed Secret in the cluster. New files on the Pi do not renew it.

      - alert: DoorstepClientCAExpiring
        expr: doorstep_client_ca_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The client CA of {{ $labels.app }} has less than 30 days left
          description: Replace it, and Traefik's certificate with it.

      - alert: DoorstepAgentStuck
        expr: doorstep_agent_healthy == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The agent on {{ $labels.instance }} is down or failing
          description: The nodes, the address and the certificates are not kept current. `doorstep doctor` says why.

      - alert: DoorstepReloadFailed
        expr: doorstep_last_reload_successful == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: doorstep on {{ $labels.instance }} runs on older settings
          description: The next restart may fail too. `doorstep check` shows why.

      - alert: DoorstepAllowFileBroken
        expr: doorstep_allow_file_valid == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: allow_file on {{ $labels.instance }} is missing or broken
          description: The last good list stays in force, but a restart would lose it.

      - alert: DoorstepLoginFileBroken
        expr: doorstep_auth_files_valid == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The users or tokens file of {{ $labels.app }} is missing or broken
          description: Some may be locked out, or a removal may not count yet. `doorstep status` says what is wrong.

      - alert: DoorstepAuthServiceUnavailable
        expr: rate(doorstep_requests_refused_total{reason="auth_unavailable"}[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The forward-auth service of {{ $labels.app }} gives no usable answer
          description: Visitors get 503. `doorstep status` on {{ $labels.instance }} shows the latest failure.
