package queue

import (
	"testing"
	"time"
)

func TestLinesOfOneOwnerShareItsTurns(t *testing.T) {
	var q Queue[string]
	for range 4 {
		for _, work := range []string{"a1", "a2", "b1"} {
			q.InsertInLine(&Node[string]{Value: work}, work[:1], work[1:], Normal, func(string) bool { return false })
		}
	}
	served := map[string]int{}
	for range 8 {
		node := q.Peek(time.Time{}, func(string) bool { return true })
		served[node.Value]++
		q.Take(time.Time{}, node, 1)
	}
	if served["a1"] != 2 || served["a2"] != 2 || served["b1"] != 4 {
		t.Errorf("served %v", served)
	}
}
