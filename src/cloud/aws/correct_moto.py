"""Corrects moto where it answers wrongly and gives no sign of it, for resources in wide use.

This runs before `serve_moto.py`, in the same process. It is written for the pinned version of moto.
"""

import os
from typing import Any

# Without this, no policy of AWS's own exists, and attaching one to a role fails.
os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"

SUBNET_FLAGS = {
    "MapPublicIpOnLaunch": "map_public_ip_on_launch",
    "AssignIpv6AddressOnCreation": "assign_ipv6_address_on_creation",
    "EnableDns64": "enable_dns64",
    "MapCustomerOwnedIpOnLaunch": "map_customer_owned_ip_on_launch",
}
SUBNET_DNS_OPTIONS = {
    "EnableResourceNameDnsARecordOnLaunch.Value": "EnableResourceNameDnsARecord",
    "EnableResourceNameDnsAAAARecordOnLaunch.Value": "EnableResourceNameDnsAAAARecord",
    "PrivateDnsHostnameTypeOnLaunch": "HostnameType",
}


def correct_subnets() -> None:
    """moto drops most settings of a subnet and garbles its IPv6 block. The provider waits for both."""
    from moto.core.responses import EmptyResult
    from moto.ec2.models.subnets import Subnet
    from moto.ec2.responses.subnets import Subnets

    def modify_subnet_attribute(self: Subnets) -> EmptyResult:
        subnet = self.ec2_backend.get_subnet(self._get_param("SubnetId"))
        for parameter, attribute in SUBNET_FLAGS.items():
            if (value := self._get_param(f"{parameter}.Value")) is not None:
                setattr(subnet, attribute, value)
        for parameter, option in SUBNET_DNS_OPTIONS.items():
            if (value := self._get_param(parameter)) is not None:
                vars(subnet).setdefault("changed_dns_options", {})[option] = value
        return EmptyResult()

    def dns_options(self: Subnet) -> dict[str, Any]:
        defaults = dict.fromkeys(SUBNET_DNS_OPTIONS.values(), False) | {"HostnameType": "ip-name"}
        return defaults | vars(self).get("changed_dns_options", {})

    def associations(self: Subnet) -> list[dict[str, Any]]:
        blocks = self.ipv6_cidr_block_associations.values()
        return [block for block in blocks if block["ipv6CidrBlockState"]["State"] == "associated"]

    Subnets.modify_subnet_attribute = modify_subnet_attribute
    Subnet.private_dns_name_options_on_launch = property(dns_options)
    Subnet.ipv6_cidr_block_association_set = property(associations)
    # moto looks a filter up as an attribute, by its name with underscores.
    by_association = property(lambda subnet: list(subnet.ipv6_cidr_block_associations))
    setattr(Subnet, "ipv6_cidr_block_association.association_id", by_association)


# What to correct in a service before its first request.
CORRECTIONS = {"ec2": correct_subnets}
