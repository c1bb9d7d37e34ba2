package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/state"
)

// In format 2 the envelope is followed by the chunks of each upload, in the order of their records. Each is a
// length of four bytes, big-endian, and the sealed value. Then come a length of zero, and the SHA-256 of all
// that follows the envelope. The records say how many chunks there are, and a chunk opens only in its place.
const (
	lengthBytes   = 4
	maxChunkBytes = 16 << 20
)

// Uploads lists the records of an image that have blobs, in the order in which a backup has those.
func Uploads(key *seal.Key, image state.Image) (uploads []*model.Upload, _ error) {
	for _, row := range image.RowsOf(state.KindUpload) {
		record, err := key.OpenRecord(row)
		if err != nil {
			return nil, err
		}
		uploads = append(uploads, record.(*model.Upload))
	}
	return uploads, nil
}

func countUploads(image state.Image) int { return len(image.RowsOf(state.KindUpload)) }

func writeChunks(to io.Writer, chunks iter.Seq2[state.Chunk, error]) error {
	sum := sha256.New()
	out := io.MultiWriter(sum, to)
	for chunk, err := range chunks {
		if err == nil {
			_, err = out.Write(binary.BigEndian.AppendUint32(nil, uint32(len(chunk.Value))))
		}
		if err == nil {
			_, err = out.Write(chunk.Value)
		}
		if err != nil {
			return err
		}
	}
	end := make([]byte, lengthBytes)
	sum.Write(end)
	_, err := to.Write(sum.Sum(end))
	return err
}

// readValues yields the chunks' sealed values, and an error if they do not come to their proper end.
func readValues(in io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		sum := sha256.New()
		for {
			value, err := readValue(io.TeeReader(in, sum))
			if err == nil && len(value) == 0 {
				err = readSum(in, sum.Sum(nil))
				if err == nil {
					return
				}
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

func readValue(in io.Reader) ([]byte, error) {
	length, err := readFull(in, lengthBytes)
	if err != nil {
		return nil, err
	}
	n := binary.BigEndian.Uint32(length)
	if n > maxChunkBytes {
		return nil, errMalformed
	}
	return readFull(in, n)
}

func readSum(in io.Reader, want []byte) error {
	got, err := readFull(in, sha256.Size)
	if err == nil && !bytes.Equal(got, want) {
		return errChecksum
	}
	return err
}

func readFull(in io.Reader, n uint32) ([]byte, error) {
	data := make([]byte, n)
	switch _, err := io.ReadFull(in, data); {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("is cut short in its sources")
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return data, nil
}

// Reopen returns a backup's bytes again, from an offset on.
type Reopen func(offset int64) (io.ReadCloser, error)

// chunksOf yields the chunks that start at an offset, for as long as they are just those of the uploads.
func chunksOf(reopen Reopen, offset int64, key *seal.Key, uploads []*model.Upload) iter.Seq2[state.Chunk, error] {
	var places []state.Chunk
	for _, upload := range uploads {
		for seq := range upload.Chunks {
			places = append(places, state.Chunk{Blob: upload.Blob, Seq: seq})
		}
	}
	return func(yield func(state.Chunk, error) bool) {
		in, err := reopen(offset)
		if err != nil {
			yield(state.Chunk{}, fmt.Errorf("cannot be read a second time, as its sources need: %w", err))
			return
		}
		defer in.Close()
		left := places
		for value, err := range readValues(bufio.NewReader(in)) {
			var chunk state.Chunk
			if len(left) > 0 {
				chunk = left[0]
				left = left[1:]
			}
			chunk.Value = value
			if _, altered := key.OpenChunk(chunk); err == nil && altered != nil {
				err = errAltered
			}
			if !yield(chunk, err) || err != nil {
				return
			}
		}
		if len(left) > 0 {
			yield(state.Chunk{}, errAltered)
		}
	}
}
