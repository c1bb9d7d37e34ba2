package bbs

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"code.cloudfoundry.org/bbs/models"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

func TestAnExternalInstanceIsRoutedAndEvacuatesToOurCell(t *testing.T) {
	s := newSite(t)
	router := s.Router("front")
	lrp, app := s.web(1)
	must(t, s.client.DesireLRP(log, trace, lrp))

	key, holder := models.NewActualLRPKey("web", 0, domain), models.NewActualLRPInstanceKey("theirs", "external")
	address := netip.MustParseAddrPort(strings.TrimPrefix(s.serve(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_ = json.NewEncoder(w).Encode(steer.Answer{
			App:      "web",
			Instance: "theirs",
			ID:       r.URL.Query().Get("id"),
			Digest:   sha256.Sum256(body),
		})
	}), "http://"))
	info := models.NewActualLRPNetInfo(address.Addr().String(), "", models.ActualLRPNetInfo_PreferredAddressHost,
		models.NewPortMapping(uint32(address.Port()), 8080))
	must(t, s.client.ClaimActualLRP(log, trace, &key, &holder))
	must(t, s.client.StartActualLRP(log, trace, &key, &holder, &info, nil, nil, true, "z1"))
	s.answers(router, app.URL("/"), "theirs")
	load := router.Load(app)

	s.Set(steer.Stall, "web")
	s.addCell("a")
	equal(t, "the holder once we have a cell", s.running("web", 1)[0].ActualLRPInstanceKey, holder)
	evacuate := func() bool {
		keep, err := s.client.EvacuateRunningActualLRP(log, trace, &key, &holder, &info, nil, nil, true, "z1")
		must(t, err)
		return keep
	}
	equal(t, "keep it at first", evacuate(), true)
	s.AwaitInstance("web", func(i cluster.Instance) bool { return i.Cell == "a" && i.State == "starting" })
	equal(t, "keep it while the replacement starts", evacuate(), true)
	if all := s.actuals("web"); !slices.ContainsFunc(all, func(a *models.ActualLRP) bool {
		return a.ActualLRPInstanceKey == holder && a.Presence == models.ActualLRP_Evacuating
	}) {
		t.Errorf("no evacuating record: %v", all)
	}
	load.Next(10)

	s.Clear(steer.Stall, "web")
	s.Await(func() error {
		if evacuate() {
			return errors.New("the external cell is still told to keep it")
		}
		return nil
	})
	ours := s.running("web", 1)[0]
	equal(t, "the cell", ours.CellId, "a")
	s.Await(func() error {
		if slices.ContainsFunc(load.Next(10),
			func(r cluster.Result) bool { return r.Answer.Instance != ours.InstanceGuid }) {
			return errors.New("not every request goes to the replacement")
		}
		return nil
	})
	load.Clean()
}
