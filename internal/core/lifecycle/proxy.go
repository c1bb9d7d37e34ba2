package lifecycle

import (
	"cmp"
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// SetProxiedApps returns a copy of a proxy's record whose table has just these apps from a commit on. The others stay
// listed until PruneProxiedApps.
func SetProxiedApps(stored *model.Router, apps map[string]bool, seq uint64) *model.Router {
	proxy := proto.CloneOf(stored)
	if proxy.Carries == nil {
		proxy.Carries = map[string]*model.Carriage{}
	}
	for app, carriage := range proxy.Carries {
		if !apps[app] {
			carriage.Until = cmp.Or(carriage.Until, seq)
		}
	}
	for app := range apps {
		// If it has yet to confirm that it dropped the app, it may have had it all along.
		proxy.Carries[app] = &model.Carriage{Since: cmp.Or(proxy.Carries[app].GetSince(), seq)}
	}
	return proxy
}

// PruneProxiedApps returns a copy of a proxy's record without what it no longer has, once it has applied a commit and
// has no request in flight to an instance that it dropped.
func PruneProxiedApps(stored *model.Router, applied uint64) *model.Router {
	proxy := proto.CloneOf(stored)
	proxy.Rejoined = proxy.Rejoined && applied < proxy.JoinedAt
	maps.DeleteFunc(proxy.Carries, func(_ string, carriage *model.Carriage) bool {
		return carriage.Until != 0 && applied >= carriage.Until
	})
	return proxy
}
