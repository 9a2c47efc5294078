package endpoint

import (
	"net/http"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
)

// An envelope is what its headers say, within the limits, or else the error names a header.
func FuzzReadEnvelope(f *testing.F) {
	f.Add("", "", "", "")
	f.Add("r-1", "builder/ops/7", "HIGH", "90S")
	f.Add("\xff\"", "\x1b[2J", "low", "1h30m")
	f.Add(strings.Repeat("r", maxLabel), strings.Repeat("c", maxLabel+1), "", "")
	f.Add("", "", "urgent", "")
	f.Add("", "", "", "90")
	f.Add("", "", "", "-1s")
	f.Add("", "", "", "9999999999h")
	f.Fuzz(func(t *testing.T, run, cause, priority, ttl string) {
		got, err := readEnvelope(http.Header{"Dispatch-Run": {run}, "Dispatch-Cause": {cause}, "Dispatch-Priority": {priority}, "Dispatch-Ttl": {ttl}})
		fits := max(len(run), len(cause)) <= maxLabel
		switch {
		case err != nil:
			if !strings.HasPrefix(err.Error(), "Dispatch-") || fits && priority == "" && ttl == "" {
				t.Errorf("refused with: %v", err)
			}
		case !fits, got.Run != client.ID(run), got.Cause != cause, !strings.EqualFold(string(got.Priority), priority), (got.TTL > 0) != (ttl != ""):
			t.Errorf("read as %+v", got)
		}
	})
}
