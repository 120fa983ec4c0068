"""The description of the service, from which both ends build their methods."""

from coeffit_client.v1 import fit_pb2

SERVICE = fit_pb2.DESCRIPTOR.services_by_name["FitService"]
