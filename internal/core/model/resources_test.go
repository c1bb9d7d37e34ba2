package model

import (
	"encoding/json"
	"testing"
)

func TestReservationsAddUpAndLimitsDoNot(t *testing.T) {
	each := (&Spec{Memory: 10, Disk: 3, MemoryLimit: 50}).Resources()
	reserved := Resources{}.Plus(2, each)
	free := (&Cell{Memory: 100, Disk: 7}).Capacity().Minus(reserved)
	if !each.Limited() || reserved != (Resources{Memory: 20, Disk: 6}) || free != (Resources{Memory: 80, Disk: 1}) {
		t.Errorf("each has %+v, two reserve %+v and leave %+v", each, reserved, free)
	}
}

func TestLimitsKeepTheKeysThatKeepersRead(t *testing.T) {
	for limits, want := range map[Limits]string{{}: "{}", {MemoryLimit: 5}: `{"memory_limit":5}`} {
		if got, err := json.Marshal(limits); string(got) != want || err != nil {
			t.Errorf("got %s and the error %v, want %s", got, err, want)
		}
	}
}
