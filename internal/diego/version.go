package diego

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
)

// Version is a form of LRPs and tasks. Each revision of a route or a stream shows one.
type Version int

// The versions that are still served.
const (
	// V0 has no cached dependencies either, and gives timeouts in the older units too.
	V0 Version = 0
	// V2 has no image layers.
	V2 Version = 2
	// V3 is the form that is stored.
	V3 Version = 3
)

// sourceID is the metric tag that took the place of metrics_guid.
const sourceID = "source_id"

// Downgrade returns the LRP as clients of a version see it. In every version, metrics_guid and the metric
// tag source_id each stand in for the other if it is missing.
func (d *DesiredLRP) Downgrade(v Version) *DesiredLRP {
	if d == nil {
		return nil
	}
	old := shallowCopy(d)
	if source, tagged := d.MetricTags[sourceID]; tagged {
		old.MetricsGuid = cmp.Or(d.MetricsGuid, source.GetStatic())
	} else if d.MetricsGuid != "" {
		old.MetricTags = map[string]*MetricTagValue{sourceID: {Static: d.MetricsGuid}}
		maps.Copy(old.MetricTags, d.MetricTags)
	}
	if v < V3 {
		old.CachedDependencies = Dependencies(d)
		old.Setup = afterLayers(d, d.Setup)
		old.ImageLayers = nil
	}
	if v > V0 {
		return old
	}

	old.Setup = withNanoseconds(old.Setup)
	old.Action = withNanoseconds(old.Action)
	old.Monitor = withNanoseconds(old.Monitor)
	old.DeprecatedStartTimeoutS = uint32(min(max(d.StartTimeoutMs/1000, 0), math.MaxUint32))
	if len(old.CachedDependencies) > 0 {
		var downloads []*DownloadAction
		for _, dependency := range old.CachedDependencies {
			downloads = append(downloads, dependency.Download(d.LegacyDownloadUser))
		}
		steps := []*Action{inParallel(downloads)}
		if old.Setup != nil {
			steps = append(steps, old.Setup)
		}
		old.Setup = &Action{SerialAction: &SerialAction{Actions: steps}}
		old.CachedDependencies = nil
	}
	return old
}

// Downgrade returns the task as clients of a version see it. V0 and V2 are alike.
func (t *Task) Downgrade(v Version) *Task {
	if v >= V3 || len(t.GetTaskDefinition().GetImageLayers()) == 0 {
		return t
	}
	old := shallowCopy(t)
	d := shallowCopy(t.TaskDefinition)
	d.CachedDependencies = Dependencies(d)
	d.Action = afterLayers(d, d.Action)
	d.ImageLayers = nil
	old.TaskDefinition = d
	return old
}

// Dependencies lists what many instances may share: the shared layers, then the cached dependencies.
func Dependencies(d Definition) []*CachedDependency {
	var shared []*CachedDependency
	for _, layer := range d.GetImageLayers() {
		if layer.GetLayerType() == ImageLayer_SHARED {
			shared = append(shared, layer.dependency())
		}
	}
	return slices.Concat(shared, d.GetCachedDependencies())
}

// ExclusiveDownloads lists the layers of which each instance gets its own copy.
func ExclusiveDownloads(d Definition) []*DownloadAction {
	var downloads []*DownloadAction
	for _, layer := range d.GetImageLayers() {
		if layer.GetLayerType() == ImageLayer_EXCLUSIVE {
			downloads = append(downloads, layer.dependency().Download(d.GetLegacyDownloadUser()))
		}
	}
	return downloads
}

// Download returns the action that fetches a dependency for a user.
func (c *CachedDependency) Download(user string) *DownloadAction {
	return &DownloadAction{
		Artifact: c.GetName(), From: c.GetFrom(), To: c.GetTo(), CacheKey: c.GetCacheKey(), LogSource: c.GetLogSource(),
		User: user, ChecksumAlgorithm: c.GetChecksumAlgorithm(), ChecksumValue: c.GetChecksumValue(),
	}
}

func (l *ImageLayer) dependency() *CachedDependency {
	c := &CachedDependency{Name: l.Name, From: l.Url, To: l.DestinationPath, CacheKey: l.Url}
	if l.DigestValue != "" {
		c.ChecksumAlgorithm = strings.ToLower(l.DigestAlgorithm.String())
		c.ChecksumValue = l.DigestValue
		c.CacheKey = c.ChecksumAlgorithm + ":" + c.ChecksumValue
	}
	return c
}

// afterLayers has the exclusive layers downloaded before an action, which may be nil.
func afterLayers(d Definition, action *Action) *Action {
	switch downloads := ExclusiveDownloads(d); {
	case len(downloads) == 0:
		return action
	case action == nil:
		return inParallel(downloads)
	default:
		return &Action{SerialAction: &SerialAction{Actions: []*Action{inParallel(downloads), action}}}
	}
}

func inParallel(downloads []*DownloadAction) *Action {
	parallel := &ParallelAction{}
	for _, download := range downloads {
		parallel.Actions = append(parallel.Actions, &Action{DownloadAction: download})
	}
	return &Action{ParallelAction: parallel}
}

func withNanoseconds(action *Action) *Action {
	action = proto.CloneOf(action)
	setNanoseconds(action)
	return action
}

func setNanoseconds(actions ...*Action) {
	const perMs = int64(time.Millisecond)
	for _, action := range actions {
		switch a := action.Kind().(type) {
		case *TimeoutAction:
			a.DeprecatedTimeoutNs = min(a.TimeoutMs, math.MaxInt64/perMs) * perMs
			setNanoseconds(a.Action)
		case interface{ GetAction() *Action }:
			setNanoseconds(a.GetAction())
		case interface{ GetActions() []*Action }:
			setNanoseconds(a.GetActions()...)
		}
	}
}
