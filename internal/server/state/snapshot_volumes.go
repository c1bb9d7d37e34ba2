package state

import (
	"iter"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// Volumes lists every volume.
func (s *Snapshot) Volumes() iter.Seq[*model.Volume] { return volumes.List(s, "") }

// VolumesOf lists the volumes that were made for apps of one name.
func (s *Snapshot) VolumesOf(app string) iter.Seq[*model.Volume] {
	return volumes.List(s, app+"/")
}

// VolumesOn lists the volumes of a cell.
func (s *Snapshot) VolumesOn(cell string) iter.Seq[*model.Volume] {
	return sorted.Under(&s.index.volumesByCell, cell+"\x00")
}

// Volume finds one of a cell's volumes.
func (s *Snapshot) Volume(cell, id string) *model.Volume {
	volume, _ := s.index.volumesByCell.Get(cell + "\x00" + id)
	return volume
}

// Endpoints lists every stored endpoint.
func (s *Snapshot) Endpoints() iter.Seq[*model.Endpoint] {
	return endpoints.List(s, "")
}

// EndpointsOf lists the stored endpoints that lead to an app, which may have been deleted.
func (s *Snapshot) EndpointsOf(app string) iter.Seq[*model.Endpoint] {
	return endpoints.List(s, app+"/")
}

// Endpoint finds the stored endpoint that differs from this one only in its port.
func (s *Snapshot) Endpoint(like *model.Endpoint) *model.Endpoint {
	return endpoints.Get(s, endpointName(like))
}

// EndpointAt finds the endpoint that has a port of the cells' proxies.
func (s *Snapshot) EndpointAt(port int32) *model.Endpoint {
	endpoint, _ := s.index.endpointsByPort.Get(sorted.Number(uint64(port)))
	return endpoint
}
