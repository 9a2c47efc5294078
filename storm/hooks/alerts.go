package hooks

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dispatcher/dispatcher/internal/store"
	"github.com/dispatcher/dispatcher/storm/digest"
)

// readAlerts reads Alertmanager's format, which Grafana extends, and groups by alert name.
func readAlerts(e *Event, payload gjson.Result) {
	alerts := payload.Get("alerts")
	if !alerts.IsArray() || !alerts.Get("0").Exists() {
		readPlain(e, payload)
		return
	}
	e.Type, e.Group = "alert", first(payload, "commonLabels.alertname", "groupLabels.alertname", "alerts.0.labels.alertname", "receiver")
	e.scopes = append(e.scopes, payload.Get("commonLabels"), alerts.Get("0"), alerts.Get("0.labels"))
	e.Truncated = int(min(max(payload.Get("truncatedAlerts").Int(), 0), math.MaxInt32))
	status, home := first(payload, "status"), first(payload, "externalURL")
	alerts.ForEach(func(_, alert gjson.Result) bool {
		labels := alert.Get("labels")
		severity := first(labels, "severity")
		e.add(digest.Item{
			Kind:        join(" ", cmp.Or(first(labels, "alertname"), "alert"), bracketed(severity)),
			Title:       alertTitle(labels, first(alert, "annotations.summary", "annotations.description", "annotations.message")),
			Fingerprint: fingerprint(labels.Raw),
			URL:         link(first(alert, "annotations.runbook_url"), first(alert, "panelURL"), first(alert, "generatorURL"), home),
			Resolved:    strings.EqualFold(cmp.Or(first(alert, "status"), status), "resolved"),
			Alert:       true,
		}, severity, alert, labels)
		return len(e.Items) < maxAlerts
	})
}

// plumbing are the labels that tell who reported an alert, or that its kind shows already.
var plumbing = strings.Fields("alertname severity job endpoint metrics_path prometheus prometheus_replica uid grafana_folder datasource_uid ref_id")

// alertTitle adds the labels that the summary leaves out: they are all that tells most alerts of one name apart.
func alertTitle(labels gjson.Result, summary string) string {
	const maxSummary, maxLabels = 120, 6
	summary = digest.Line(summary, maxSummary)
	// Beside a pod, instance is the address of the exporter.
	where := first(labels, "pod", "instance", "host", "node", "service", "job")
	var others []string
	labels.ForEach(func(name, value gjson.Result) bool {
		if text := value.String(); text != where && text != "" && name.Str != "instance" && !slices.Contains(plumbing, name.Str) && !strings.HasPrefix(name.Str, "__") {
			others = append(others, name.Str+"="+text)
		}
		return len(others) < maxLabels
	})
	if strings.Contains(summary, where) {
		where = ""
	}
	return join(" ", join(": ", where, summary), bracketed(strings.Join(others, ", ")))
}

func bracketed(text string) string {
	if text == "" {
		return ""
	}
	return "(" + text + ")"
}

// identifyAlerts leaves out what differs between replicas, such as their own address and the alerts' order.
func identifyAlerts(event store.Event) store.Delivery {
	payload := gjson.ParseBytes(event.Body)
	var alerts []string
	payload.Get("alerts").ForEach(func(_, alert gjson.Result) bool {
		alerts = append(alerts, join("\x00", first(alert, "fingerprint"), alert.Get("labels").Raw, first(alert, "status"), first(alert, "startsAt")))
		return len(alerts) < maxAlerts
	})
	if len(alerts) == 0 || len(alerts) == maxAlerts {
		return store.Delivery{ID: string(event.Body), Window: alertWindow}
	}
	slices.Sort(alerts)
	return store.Delivery{ID: join("\n", append(alerts, first(payload, "groupKey"), first(payload, "receiver"), first(payload, "status"))...), Window: alertWindow}
}
