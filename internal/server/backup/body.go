package backup

import (
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/belay-run/belay/internal/server/state"
)

// The contents are numbers as varints, and strings each after its length, in this order: the key's ID, the
// Unix time, the head's history, epoch, seq and event seq, the count of records and each one's kind, name and
// value, and the count of events and each one's value.
func encodeContents(image state.Image, taken time.Time) []byte {
	b := protowire.AppendString(nil, image.KeyID)
	b = protowire.AppendVarint(b, uint64(taken.Unix()))
	b = protowire.AppendString(b, image.Head.History)
	for _, n := range []uint64{image.Head.Epoch, image.Head.Seq, image.Head.EventSeq, uint64(len(image.Rows))} {
		b = protowire.AppendVarint(b, n)
	}
	for _, row := range image.Rows {
		b = protowire.AppendVarint(b, uint64(row.Kind))
		b = protowire.AppendString(b, row.Name)
		b = protowire.AppendBytes(b, row.Value)
	}
	b = protowire.AppendVarint(b, uint64(len(image.Events)))
	for _, event := range image.Events {
		b = protowire.AppendBytes(b, event)
	}
	return b
}

func decodeContents(contents []byte) (image state.Image, taken time.Time, ok bool) {
	f := fieldReader{rest: contents}
	image.KeyID = string(f.bytes())
	taken = time.Unix(int64(f.number()), 0)
	image.Head = state.Head{History: string(f.bytes()), Epoch: f.number(), Seq: f.number(), EventSeq: f.number()}
	for n := f.number(); n > 0 && !f.broken; n-- {
		image.Rows = append(image.Rows, state.Row{
			Key:   state.Key{Kind: state.Kind(f.number()), Name: string(f.bytes())},
			Value: f.bytes(),
		})
	}
	for n := f.number(); n > 0 && !f.broken; n-- {
		image.Events = append(image.Events, f.bytes())
	}
	return image, taken, f.whole()
}

// fieldReader reads values in turn. One that is not there reads as zero, and is noticed at the end.
type fieldReader struct {
	rest   []byte
	broken bool
}

func (f *fieldReader) number() uint64 {
	value, n := protowire.ConsumeVarint(f.rest)
	f.skip(n)
	return value
}

func (f *fieldReader) bytes() []byte {
	value, n := protowire.ConsumeBytes(f.rest)
	f.skip(n)
	return value
}

func (f *fieldReader) skip(n int) {
	if n < 0 {
		f.broken = true
		n = len(f.rest)
	}
	f.rest = f.rest[n:]
}

func (f *fieldReader) whole() bool { return !f.broken && len(f.rest) == 0 }
