package main

import "testing"

func TestASoakFailsOnGrowthButNotOnFillingUp(t *testing.T) {
	for _, c := range []struct {
		readings []float64
		grows    bool
	}{
		{[]float64{1, 20, 50, 40, 52, 41}, false},
		{[]float64{1, 20, 50, 40, 60, 30}, false},
		{[]float64{1, 20, 50, 10, 50, 40}, true},
		{[]float64{90, 20, 40, 50, 60, 70}, true},
	} {
		if _, _, grows := (gauge{readings: c.readings}).grows(); grows != c.grows {
			t.Errorf("%v: grows is %t", c.readings, grows)
		}
	}
}
