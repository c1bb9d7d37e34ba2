package backup

import (
	"bufio"
	"io"
	"reflect"

	"github.com/belay-run/belay/internal/server/state"
)

// SameCluster reports whether two images are of one cluster. That needs no key: a cluster's authority is stored once,
// and a restore keeps it as it was sealed.
func SameCluster(a, b state.Image) bool {
	return a.KeyID == b.KeyID && reflect.DeepEqual(a.RowsOf(state.KindAuthority), b.RowsOf(state.KindAuthority))
}

// SameCluster reports whether another backup is of this one's cluster. It reads none of the other's sources.
// Its errors are worded to follow the other's name.
func (f *File) SameCluster(other io.Reader) (bool, error) {
	o, err := readStart(bufio.NewReader(other))
	if err != nil {
		return false, err
	}
	return SameCluster(f.image, o.image), nil
}
