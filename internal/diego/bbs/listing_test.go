package bbs_test

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
)

func TestALongListingHasTheRecordsAsTheyAreNow(t *testing.T) {
	inWorld(t, func(w *world) {
		check := func(count int) {
			w.t.Helper()
			var want []*diego.ActualLRP
			for slot := range records.Slots.List(w.now(), "") {
				want = append(want, slot.Ordinary)
			}
			for _, request := range []*diego.ActualLRPsRequest{{}, {Domain: "d"}} {
				got := ask(w, "actual_lrps/list", request, &diego.ActualLRPsResponse{}).ActualLrps
				if len(got) != count || !slices.EqualFunc(got, want,
					func(a, b *diego.ActualLRP) bool { return proto.Equal(a, b) }) {
					w.t.Fatalf("{%v} lists %d records, which are not the %d stored ones", request, len(got), count)
				}
			}
		}
		guid := fmt.Sprintf("%0200d", 0) // With that, the listing takes three writes.
		w.do("desired_lrp/desire.r2", lrp(guid, 1200))
		check(1200)
		w.do("actual_lrps/claim", &diego.ClaimActualLRPRequest{
			ProcessGuid:          guid,
			Index:                7,
			ActualLrpInstanceKey: &diego.ActualLRPInstanceKey{InstanceGuid: "i", CellId: "x"},
		})
		w.do("desired_lrp/update", scale(guid, 1000))
		check(1000)
		w.restart()
		check(1000)
	})
}
