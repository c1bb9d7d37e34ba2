package transfer

import (
	"context"
	"crypto/md5" //nolint:gosec // Content-MD5 guards against accidents only.
	"encoding/base64"
	"io"
	"net/http"
)

// Upload posts some content.
func (c Client) Upload(ctx context.Context, url string, content *io.SectionReader) error {
	address, err := parseURL(url)
	if err != nil {
		return err
	}
	digest := md5.New() //nolint:gosec // As above.
	if _, err := io.Copy(digest, rewound(content)); err != nil {
		return err
	}
	return c.retry(ctx, address, c.UploadIdleTimeout, func(x exchange) error {
		request := x.request(http.MethodPost)
		request.Header.Set("Content-Type", "application/octet-stream")
		request.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(digest.Sum(nil)))
		request.ContentLength = content.Size()
		if request.ContentLength > 0 {
			request.GetBody = func() (io.ReadCloser, error) {
				return io.NopCloser(progressReader{x, rewound(content)}), nil
			}
			request.Body, _ = request.GetBody()
		}
		response, err := x.send(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode/100 != 2 {
			return x.statusError(response.StatusCode)
		}
		return nil
	})
}

func rewound(content *io.SectionReader) io.Reader {
	return io.NewSectionReader(content, 0, content.Size())
}
