// Says, with .NET's own metadata reader, which assemblies under a folder switch the JIT's optimizer off.
using System.Collections.Generic;
using System.IO;
using System.Reflection.Metadata;
using System.Reflection.PortableExecutable;
using System.Text.Json;

var results = new Dictionary<string, bool>();
foreach (string file in Directory.EnumerateFiles(args[0], "*.dll", SearchOption.AllDirectories))
{
    using var image = new PEReader(File.OpenRead(file));
    if (!image.HasMetadata) continue;
    MetadataReader reader = image.GetMetadataReader();
    results[file] = false;
    foreach (CustomAttributeHandle handle in reader.GetAssemblyDefinition().GetCustomAttributes())
    {
        CustomAttribute attribute = reader.GetCustomAttribute(handle);
        var (type, signature) = Constructor(reader, attribute.Constructor);
        if (type != "DebuggableAttribute") continue;
        BlobReader parameters = reader.GetBlobReader(signature), value = reader.GetBlobReader(attribute.Value);
        parameters.ReadSignatureHeader();
        value.ReadUInt16();
        if (parameters.ReadCompressedInteger() == 1)
            results[file] = (value.ReadInt32() & 0x100) != 0;
        else
            results[file] = (value.ReadBoolean(), value.ReadBoolean()).Item2;
    }
}
File.WriteAllText(args[1], JsonSerializer.Serialize(results));

static (string, BlobHandle) Constructor(MetadataReader reader, EntityHandle handle)
{
    if (handle.Kind == HandleKind.MethodDefinition)
    {
        MethodDefinition method = reader.GetMethodDefinition((MethodDefinitionHandle)handle);
        return (reader.GetString(reader.GetTypeDefinition(method.GetDeclaringType()).Name), method.Signature);
    }
    MemberReference member = reader.GetMemberReference((MemberReferenceHandle)handle);
    if (member.Parent.Kind != HandleKind.TypeReference) return ("", member.Signature);
    return (reader.GetString(reader.GetTypeReference((TypeReferenceHandle)member.Parent).Name), member.Signature);
}
