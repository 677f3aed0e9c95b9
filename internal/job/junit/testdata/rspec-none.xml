<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="rspec" tests="0" skipped="0" failures="0" errors="0" time="0.000331" timestamp="2026-12-26T07:05:57+00:00" hostname="runner-host">
<properties>
<property name="seed" value="62150"/>
</properties>
</testsuite>
