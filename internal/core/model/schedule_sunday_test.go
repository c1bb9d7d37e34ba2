package model

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestSundayMayBeWrittenAsSeven(t *testing.T) {
	for field, want := range map[string]string{
		"7": "0", "0": "0", "1,7": "01", "5-7": "056", "1-7": "0123456", "0-7": "0123456", "7-7": "0", "7-2": "012",
		"MON-SUN": "0123456", "fri-sun": "056", "SAT-7": "06", "SUN-SUN": "0", "SUN-TUE": "012", "6-0": "06",
		"1-7/2": "0135", "2-7/2": "246", "0-7/7": "0", "7/2": "0", "1/2": "135", "*/2": "0246", "1-2,6-7": "0126",
	} {
		schedule, err := ParseSchedule("0 0 * * " + field)
		if err != nil {
			t.Errorf("%s: %v", field, err)
			continue
		}
		var days []string
		at := time.Unix(0, 0)
		for range 7 {
			at = schedule.Next(at)
			days = append(days, strconv.Itoa(int(at.Weekday())))
		}
		slices.Sort(days)
		if got := strings.Join(slices.Compact(days), ""); got != want {
			t.Errorf("%s runs on the days %s; want %s", field, got, want)
		}
	}
	for _, field := range []string{"8", "5-8", "8-7", "1-7/0", "7-x", "x-7", "6-2"} {
		if _, err := ParseSchedule("0 0 * * " + field); err == nil || !strings.Contains(err.Error(), Quote(field)) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
