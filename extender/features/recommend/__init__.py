"""Learns what each workload uses, and recommends its requests. It only advises."""
