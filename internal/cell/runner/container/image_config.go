package container

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ImageConfig is an image's own settings: those of the OCI, and what Docker adds to them.
type ImageConfig struct {
	ocispec.ImageConfig
	// Healthcheck is nil if the image has none.
	Healthcheck *Healthcheck
	// Shell runs the line of a CMD-SHELL check, if the image names one.
	Shell []string
}

// Healthcheck is a Dockerfile's HEALTHCHECK. A number that it leaves out is zero.
type Healthcheck struct {
	// Test is CMD and the arguments, CMD-SHELL and a line, or NONE.
	Test              []string
	Interval, Timeout time.Duration
	StartPeriod       time.Duration
	Retries           int
}

// configFile is what a cell reads of an image's configuration.
type configFile struct {
	ocispec.Platform
	Config ImageConfig    `json:"config"`
	RootFS ocispec.RootFS `json:"rootfs"`
}

func readConfig(ctx context.Context, image client.Image) (file configFile, _ error) {
	descriptor, err := image.Config(ctx)
	if err != nil {
		return file, err
	}
	data, err := content.ReadBlob(ctx, image.ContentStore(), descriptor)
	if err != nil {
		return file, err
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return file, fmt.Errorf("cannot read its image's configuration: %w", err)
	}
	return file, nil
}
