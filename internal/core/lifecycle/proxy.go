package lifecycle

import (
	"cmp"
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// SetProxiedApps returns a copy of a proxy's record whose table has just these apps from a commit on. The apps that
// it loses stay listed until PruneProxiedApps.
func SetProxiedApps(stored *model.Router, apps map[string]bool, seq uint64) *model.Router {
	proxy := proto.CloneOf(stored)
	if proxy.Carries == nil {
		proxy.Carries = map[string]*model.Carriage{}
	}
	for app, proxied := range proxy.Carries {
		if !apps[app] {
			proxied.Until = cmp.Or(proxied.Until, seq)
		}
	}
	for app := range apps {
		// If it has yet to confirm that it dropped the app, it may have had it all along.
		proxy.Carries[app] = &model.Carriage{Since: cmp.Or(proxy.Carries[app].GetSince(), seq)}
	}
	return proxy
}

// PruneProxiedApps returns a copy of a proxy's record without the apps that it has dropped. The proxy must have
// applied a commit, and have no request in flight to an instance that it dropped.
func PruneProxiedApps(stored *model.Router, applied uint64) *model.Router {
	proxy := proto.CloneOf(stored)
	proxy.Rejoined = proxy.Rejoined && applied < proxy.JoinedAt
	maps.DeleteFunc(proxy.Carries, func(_ string, proxied *model.Carriage) bool {
		return proxied.Until != 0 && applied >= proxied.Until
	})
	return proxy
}
