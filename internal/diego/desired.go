package diego

import (
	"cmp"
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// MaxCrashes is the count after which Diego restarts nothing. The rest of its crash policy is belay's default.
const MaxCrashes = 200

// AsStored returns a valid LRP as Diego reads it back: with routes even if it had none, their JSON compact,
// no port twice, and no start timeout in seconds. The tag is left as it is.
func (d *DesiredLRP) AsStored() *DesiredLRP {
	stored := shallowCopy(d)
	stored.DeprecatedStartTimeoutS = 0
	stored.Routes = compactRoutes(d.Routes)
	stored.MetricTags = normalTags(d.MetricTags)
	stored.Ports = nil
	for _, port := range d.Ports {
		if !slices.Contains(stored.Ports, port) {
			stored.Ports = append(stored.Ports, port)
		}
	}
	return stored
}

// Updated returns the LRP with a valid update applied. The tag is left as it is.
func (d *DesiredLRP) Updated(u *DesiredLRPUpdate) *DesiredLRP {
	updated := shallowCopy(d)
	if u == nil {
		return updated
	}
	updated.Instances = *cmp.Or(u.Instances, &d.Instances)
	updated.Annotation = *cmp.Or(u.Annotation, &d.Annotation)
	updated.ImageUsername = *cmp.Or(u.ImageUsername, &d.ImageUsername)
	updated.ImagePassword = *cmp.Or(u.ImagePassword, &d.ImagePassword)
	if u.Routes != nil {
		updated.Routes = compactRoutes(u.Routes)
	}
	if len(u.MetricTags) > 0 {
		updated.MetricTags = normalTags(u.MetricTags)
	}
	return updated
}

// SchedulingInfo returns the part of the LRP that placement needs.
func (d *DesiredLRP) SchedulingInfo() *DesiredLRPSchedulingInfo {
	volumes := &VolumePlacement{}
	for _, mount := range d.VolumeMounts {
		volumes.DriverNames = append(volumes.DriverNames, mount.GetDriver())
	}
	return &DesiredLRPSchedulingInfo{
		DesiredLrpKey: &DesiredLRPKey{ProcessGuid: d.ProcessGuid, Domain: d.Domain, LogGuid: d.LogGuid},
		Annotation:    d.Annotation,
		Instances:     d.Instances,
		DesiredLrpResource: &DesiredLRPResource{
			MemoryMb: d.MemoryMb,
			DiskMb:   d.DiskMb,
			RootFs:   d.RootFs,
			MaxPids:  d.MaxPids,
		},
		Routes:          cmp.Or(d.Routes, &ProtoRoutes{}),
		ModificationTag: cmp.Or(d.ModificationTag, &ModificationTag{}),
		VolumePlacement: volumes,
		PlacementTags:   d.PlacementTags,
	}
}

// RoutingInfo returns the part of the LRP that routers need.
func (d *DesiredLRP) RoutingInfo() *DesiredLRP {
	return &DesiredLRP{
		ProcessGuid:     d.ProcessGuid,
		Domain:          d.Domain,
		LogGuid:         d.LogGuid,
		Instances:       d.Instances,
		Routes:          cmp.Or(d.Routes, &ProtoRoutes{}),
		ModificationTag: cmp.Or(d.ModificationTag, &ModificationTag{}),
		MetricTags:      d.MetricTags,
	}
}

// compactRoutes passes each document through the JSON encoder, as Diego's database does.
func compactRoutes(routes *ProtoRoutes) *ProtoRoutes {
	stored := &ProtoRoutes{Routes: map[string][]byte{}}
	for router, document := range routes.GetRoutes() {
		if encoded, err := json.Marshal(json.RawMessage(document)); err == nil {
			document = encoded
		}
		stored.Routes[router] = document
	}
	return stored
}

// normalTags drops the unknown dynamic value that a static tag may carry.
func normalTags(tags map[string]*MetricTagValue) map[string]*MetricTagValue {
	plain := make(map[string]*MetricTagValue, len(tags))
	for key, tag := range tags {
		if !tag.isDynamic() {
			tag = &MetricTagValue{Static: tag.GetStatic()}
		}
		plain[key] = tag
	}
	return plain
}

// shallowCopy copies a message's known fields, and shares what they point to.
func shallowCopy[M proto.Message](m M) M {
	from := m.ProtoReflect()
	to := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	return to.Interface().(M)
}
