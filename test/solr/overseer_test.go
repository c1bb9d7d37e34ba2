package solr_test

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"
)

// wantAnOverseerAfterADropOut does what Solr 10.0 sometimes does as it reconnects: it takes the overseer out of the
// election, and leaves its record as the winner.
func (r *rig) wantAnOverseerAfterADropOut() {
	r.t.Helper()
	const folder = "/made/here/overseer_elect"
	conn, _, err := zk.Connect([]string{r.PS(ensemble)[0].Address}, time.Minute, zk.WithLogInfo(false))
	if err != nil {
		r.t.Fatal(err)
	}
	defer conn.Close()
	awaitOtherThan := func(old string) string {
		var record struct{ ID string }
		r.Await(func() error {
			text, _, err := conn.Get(folder + "/leader")
			err = errors.Join(err, json.Unmarshal(text, &record))
			if err == nil && record.ID == old {
				return errors.New("the overseer is still " + old)
			}
			return err
		})
		return record.ID
	}
	first := awaitOtherThan("")
	if err := conn.Delete(folder+"/election/"+first, -1); err != nil {
		r.t.Fatal(err)
	}
	awaitOtherThan(first)
}
