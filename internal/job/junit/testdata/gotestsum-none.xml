<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="0" failures="0" errors="0" time="0.031925">
	<testsuite tests="0" failures="0" time="0.032000" name="example.com/shop/nested" timestamp="2026-12-26T07:07:04Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.023000" name="example.com/shop/parallel" timestamp="2026-12-26T07:07:04Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.000000" name="example.com/shop/untested" timestamp="2026-12-26T07:07:04Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
	</testsuite>
</testsuites>