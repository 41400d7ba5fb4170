<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml" />
{% for name in names %}
  <Override PartName="/{{ name }}" ContentType="application/octet" />
{% endfor %}
</Types>
