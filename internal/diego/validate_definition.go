package diego

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"net/url"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// Definition is what a desired LRP and a task definition have in common.
type Definition interface {
	proto.Message
	GetRootFs() string
	GetEnvironmentVariables() []*EnvironmentVariable
	GetAction() *Action
	GetMemoryMb() int32
	GetDiskMb() int32
	GetMaxPids() int32
	GetAnnotation() string
	GetLogRateLimit() *LogRateLimit
	GetEgressRules() []*SecurityGroupRule
	GetCachedDependencies() []*CachedDependency
	GetImageLayers() []*ImageLayer
	GetLegacyDownloadUser() string
	GetImageUsername() string
	GetImagePassword() string
	GetPlacementTags() []string
	GetVolumeMounts() []*VolumeMount
	GetVolumeMountedFiles() []*File
	GetNetwork() *Network
	GetCertificateProperties() *CertificateProperties
	GetTrustedSystemCertificatesPath() string
}

// Validate checks less than an LRP's does: Diego lets a task's variables, volumes and metric tags pass.
func (t *TaskDefinition) Validate() error { return validateDefinition(t) }

// Validate says whether the LRP may be desired.
func (d *DesiredLRP) Validate() error {
	if err := validateDefinition(d); err != nil {
		return err
	}
	mounted := 0
	for _, file := range d.VolumeMountedFiles {
		mounted += len(file.GetContent())
	}
	return cmp.Or(
		guid("process_guid", d.ProcessGuid, MaxProcessGUID),
		name("domain", d.Domain),
		storable("log_guid", d.LogGuid),
		validateInstances(d.Instances),
		optional("setup", d.Setup, (*Action).validate),
		optional("monitor", d.Monitor, (*Action).validate),
		each("sidecars", d.Sidecars, (*Sidecar).validate),
		optional("check_definition", d.CheckDefinition, (*CheckDefinition).validate),
		atMost("ports", len(d.Ports), MaxPorts, "entries"),
		each("environment_variables", d.EnvironmentVariables, func(v *EnvironmentVariable) error {
			return required("name", v.GetName())
		}),
		each("volume_mounts", d.VolumeMounts, (*VolumeMount).validate),
		atMost("volume_mounted_files", mounted, maxMountedFiles, "bytes"),
		validateRoutes(d.Routes),
		rule(len(d.MetricTags) > 0, "metric_tags", "is empty: give at least one, such as source_id"),
		validateMetricTags(d.MetricTags),
		rule(d.MetricsGuid == "" || d.MetricsGuid == d.MetricTags[sourceID].GetStatic(),
			"metrics_guid", "must equal the metric tag source_id"),
	)
}

// Validate checks what the update sets.
func (u *DesiredLRPUpdate) Validate() error {
	if u == nil {
		return nil
	}
	return cmp.Or(
		atMost("definition", proto.Size(u), MaxDefinitionBytes, "bytes"),
		validateInstances(u.GetInstances()),
		atMost("annotation", len(u.GetAnnotation()), maxAnnotation, "bytes"),
		validateRoutes(u.Routes),
		validateMetricTags(u.MetricTags),
		validateCredentials(u.ImageUsername != nil, u.ImagePassword != nil),
	)
}

func validateDefinition(d Definition) error {
	if err := atMost("definition", proto.Size(d), MaxDefinitionBytes, "bytes"); err != nil {
		return err
	}
	root, err := url.Parse(d.GetRootFs())
	exclusive := slices.ContainsFunc(d.GetImageLayers(), func(l *ImageLayer) bool {
		return l.GetLayerType() == ImageLayer_EXCLUSIVE
	})
	return cmp.Or(
		rule(err == nil && root.Scheme != "", "rootfs", "must be a URL, such as preloaded:NAME"),
		part("action", d.GetAction(), (*Action).validate),
		notNegative("memory_mb", d.GetMemoryMb()),
		notNegative("disk_mb", d.GetDiskMb()),
		notNegative("max_pids", d.GetMaxPids()),
		rule(d.GetLogRateLimit().GetBytesPerSecond() >= -1, "log_rate_limit", "must be -1, for none, or more"),
		atMost("annotation", len(d.GetAnnotation()), maxAnnotation, "bytes"),
		each("egress_rules", d.GetEgressRules(), (*SecurityGroupRule).validate),
		each("cached_dependencies", d.GetCachedDependencies(), func(c *CachedDependency) error {
			return validateFetch(c)
		}),
		each("image_layers", d.GetImageLayers(), (*ImageLayer).validate),
		rule(!exclusive || d.GetLegacyDownloadUser() != "",
			"legacy_download_user", "is missing, and an exclusive layer needs it"),
		validateCredentials(d.GetImageUsername() != "", d.GetImagePassword() != ""),
	)
}

func validateInstances(n int32) error {
	return cmp.Or(notNegative("instances", n), atMost("instances", int(n), model.MaxInstances, "instances"))
}

func validateCredentials(username, password bool) error {
	return cmp.Or(
		rule(username || !password, "image_username", "must come with image_password"),
		rule(password || !username, "image_password", "must come with image_username"),
	)
}

func validateRoutes(routes *ProtoRoutes) error {
	size, valid := 0, true
	for _, document := range routes.GetRoutes() {
		size += len(document)
		valid = valid && json.Valid(document)
	}
	return cmp.Or(atMost("routes", size, maxRoutes, "bytes"), rule(valid, "routes", "has a value that is not JSON"))
}

func validateMetricTags(tags map[string]*MetricTagValue) error {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if tag := tags[key]; (tag.GetStatic() != "") == tag.isDynamic() {
			return &fieldError{"metric_tags[" + model.Quote(key) + "]", "must be either static or dynamic"}
		}
	}
	return nil
}

func (v *MetricTagValue) isDynamic() bool {
	return v.GetDynamic() == MetricTagValue_INDEX || v.GetDynamic() == MetricTagValue_INSTANCE_GUID
}

func (s *Sidecar) validate() error {
	return cmp.Or(
		part("action", s.GetAction(), (*Action).validate),
		notNegative("memory_mb", s.GetMemoryMb()),
		notNegative("disk_mb", s.GetDiskMb()),
	)
}

func (c *CheckDefinition) validate() error {
	return cmp.Or(
		atMost("checks", len(c.Checks), MaxPorts, "entries"),
		atMost("readiness_checks", len(c.ReadinessChecks), MaxPorts, "entries"),
		each("checks", c.Checks, (*Check).validate),
		each("readiness_checks", c.ReadinessChecks, (*Check).validate),
	)
}

// Port is the container port that a check connects to.
func (c *Check) Port() uint32 { return cmp.Or(c.GetHttpCheck().GetPort(), c.GetTcpCheck().GetPort()) }

func (c *Check) validate() error {
	return cmp.Or(
		rule((c.GetHttpCheck() != nil) != (c.GetTcpCheck() != nil),
			"http_check", "or tcp_check must be given, and not both"),
		rule(0 < c.Port() && c.Port() <= math.MaxUint16, "port", "must be from 1 to 65535"),
	)
}

func (m *VolumeMount) validate() error {
	return cmp.Or(
		required("driver", m.GetDriver()),
		rule(m.GetMode() == "r" || m.GetMode() == "rw", "mode", "must be r or rw"),
		optional("shared", m.GetShared(), func(d *SharedDevice) error { return required("volume_id", d.VolumeId) }),
		optional("dedicated", m.GetDedicated(), func(d *DedicatedDevice) error {
			return required("mounter_id", d.MounterId)
		}),
	)
}

func (l *ImageLayer) validate() error {
	kind, media, algorithm := l.GetLayerType(), l.GetMediaType(), l.GetDigestAlgorithm()
	err := cmp.Or(
		required("url", l.GetUrl()),
		required("destination_path", l.GetDestinationPath()),
		rule(kind == ImageLayer_SHARED || kind == ImageLayer_EXCLUSIVE, "layer_type", "must be SHARED or EXCLUSIVE"),
		rule(media == ImageLayer_TGZ || media == ImageLayer_TAR || media == ImageLayer_ZIP,
			"media_type", "must be TGZ, TAR or ZIP"),
	)
	noDigest := algorithm == ImageLayer_DigestAlgorithmInvalid && l.GetDigestValue() == ""
	if err != nil || kind == ImageLayer_SHARED && noDigest {
		return err
	}
	return cmp.Or(
		rule(algorithm == ImageLayer_SHA256 || algorithm == ImageLayer_SHA512,
			"digest_algorithm", "must be SHA256 or SHA512"),
		required("digest_value", l.DigestValue),
	)
}
