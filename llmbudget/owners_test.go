package llmbudget

import (
	"fmt"
	"testing"
)

func TestBusyAgentPushesOutOnlyItsOwnResponses(t *testing.T) {
	all := owners{byID: map[string]owner{}, byAgent: map[string][]string{}}
	all.add(owner{ID: "oldest", Agent: "quiet"})
	all.add(owner{ID: "0", Agent: "busy"})
	for i := range 5 {
		all.add(owner{ID: fmt.Sprint(i + 1), Agent: "busy"})
		if id := all.evict(); id != fmt.Sprint(i) {
			t.Fatalf("%s was forgotten, not %d", id, i)
		}
	}
	all.evict()
	if all.evict(); len(all.byID)+len(all.byAgent) > 0 {
		t.Errorf("%+v is left", all)
	}
}
