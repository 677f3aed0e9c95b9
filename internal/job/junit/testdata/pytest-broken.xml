<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest" errors="1" failures="0" skipped="0" tests="1" time="0.155" timestamp="2026-12-26T07:06:05.518047" hostname="runner-host"><testcase classname="" name="broken.test_broken" time="0.000"><error message="collection failure">ImportError while importing test module '/builds/acme/shop/broken/test_broken.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
/usr/lib/python3.11/importlib/__init__.py:126: in import_module
    return _bootstrap._gcd_import(name[level:], package, level)
broken/test_broken.py:1: in &lt;module&gt;
    import absent
E   ModuleNotFoundError: No module named 'absent'</error></testcase></testsuite></testsuites>