package transfer

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
)

// Source is something to download.
type Source struct {
	URL      string
	Checksum Checksum
	// CacheKey is empty for a download that is not kept.
	CacheKey string
}

// Download returns a source's content, which the caller closes. What the cache has is used if it has the
// checksum or, with no checksum, if the server says that it has not changed.
func (c Client) Download(ctx context.Context, source Source) (*File, error) {
	address, err := parseURL(source.URL)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	// A signed URL has another query each time.
	d := download{Client: c, Source: source, origin: digestOf(address.Scheme + "://" + address.Host + address.Path)}
	if source.CacheKey != "" {
		unlock, err := c.lock(ctx, source.CacheKey)
		if err != nil {
			return nil, err
		}
		defer unlock()
		d.path = filepath.Join(c.Dir, digestOf(source.CacheKey))
		d.cached = openCached(d.path)
	}
	if d.cached != nil && source.Checksum.given() && source.Checksum.verify(d.cached.Content) == nil {
		return d.cached, nil
	}
	var file *File
	err = c.retry(ctx, address, c.DownloadIdleTimeout, func(x exchange) (err error) {
		file, err = d.attempt(x)
		return err
	})
	if d.cached != nil && file != d.cached {
		_ = d.cached.Close()
	}
	return file, err
}

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

type download struct {
	Client
	Source
	origin string
	// path is its place in the cache, if it has one, and cached is what is there.
	path   string
	cached *File
}

func (d download) attempt(x exchange) (*File, error) {
	request := x.request(http.MethodGet)
	revalidating := d.cached != nil && !d.Checksum.given() && d.cached.metadata.Origin == d.origin &&
		d.cached.metadata.validates()
	if revalidating && d.cached.metadata.ETag != "" {
		request.Header.Set("If-None-Match", d.cached.metadata.ETag)
	} else if revalidating {
		request.Header.Set("If-Modified-Since", d.cached.metadata.LastModified)
	}
	response, err := x.send(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotModified && revalidating:
		return d.cached, nil
	case response.StatusCode != http.StatusOK:
		return nil, x.statusError(response.StatusCode)
	case response.ContentLength > d.MaxDownload:
		return nil, d.tooLarge()
	}

	meta := metadata{
		Origin:       d.origin,
		ETag:         response.Header.Get("ETag"),
		LastModified: response.Header.Get("Last-Modified"),
	}
	keep := d.path != "" && (meta.validates() || d.Checksum.given())
	draft := filepath.Join(d.Dir, rand.Text()+draftSuffix)
	if keep {
		draft = d.path + draftSuffix // So one that a killed process left is replaced.
	}
	file, err := createDraft(draft, meta, keep)
	if err != nil {
		return nil, x.explain(err)
	}
	defer os.Remove(draft)
	if err := d.receive(x, response.Body, file); err != nil {
		_ = file.Close()
		return nil, err
	}
	// If it cannot be kept, it can still be used.
	if keep && file.file.Sync() == nil && os.Rename(draft, d.path) == nil {
		d.evict()
	}
	return file, nil
}

func (d download) receive(x exchange, body io.Reader, file *File) error {
	if err := file.fill(io.LimitReader(progressReader{x, body}, d.MaxDownload+1)); err != nil {
		return x.explain(err)
	}
	if file.Content.Size() > d.MaxDownload {
		return d.tooLarge()
	}
	if err := d.Checksum.verify(file.Content); err != nil {
		return finalError{err}
	}
	return nil
}

func (d download) tooLarge() error {
	return finalError{fmt.Errorf("it is larger than %s", humanize.IBytes(uint64(d.MaxDownload)))}
}
